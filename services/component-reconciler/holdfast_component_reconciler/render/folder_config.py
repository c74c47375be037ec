"""A folder's .component-config.yaml and .component-ignore."""

import posixpath
import re

import msgspec

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.files import Files
from holdfast_component_reconciler.render.yaml.documents import read_mapping, text_of
from holdfast_component_reconciler.workers.ignore_files import gitignore_matcher

CONFIG_FILE = ".component-config.yaml"
IGNORE_FILE = ".component-ignore"
#: Settings of CI systems and other tools, whose `{{ }}` and YAML are not meant for a cluster.
_OF_TOOLS = re.compile(
    r"(?:^|/)\.(?:(?:github|circleci)/|(?:travis|gitlab-ci|drone|goreleaser|sops|flux)\.ya?ml$)"
)


class FolderConfig(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The settings in a folder's .component-config.yaml."""

    template_suffix: str = ""
    left_template_delimiter: str = ""
    right_template_delimiter: str = ""
    values: Json = msgspec.field(default_factory=dict)
    included_files: tuple[str, ...] = ()
    included_kustomizations: tuple[str, ...] = ()


#: Upstream takes the names in any case.
_FIELDS = {name.lower(): name for name in FolderConfig.__struct_encode_fields__}


def read_config(listed: Files, path: str) -> FolderConfig | None:
    name = posixpath.join(path, CONFIG_FILE)
    if name not in listed:
        return None
    given = read_mapping(files.read(listed[name]), name)
    try:
        fields = {_FIELDS.get(k.lower(), k): v for k, v in given.items() if v is not None}
        return msgspec.convert(fields, FolderConfig)
    except msgspec.ValidationError as error:
        raise ComponentError(f"{name}: {error}") from None


def configured_apart(listed: Files, path: str) -> set[str]:
    """Return the files of the folders below `path` that have a configuration of their own."""
    folders = {
        file.removesuffix(CONFIG_FILE) for file in listed if file.endswith(f"/{CONFIG_FILE}")
    }
    below = tuple(folders - {f"{path}/"})
    return {name for name in listed if name.startswith(below)}


def ignored(listed: Files, path: str) -> set[str]:
    name = posixpath.join(path, IGNORE_FILE)
    own = {name, posixpath.join(path, CONFIG_FILE)}
    own |= {file for file in listed if _OF_TOOLS.search(files.relative_to(file, path))}
    if name not in listed:
        return own
    ignores = gitignore_matcher(text_of(files.read(listed[name]), name).splitlines(), name)
    return own | {file for file in listed if ignores(files.relative_to(file, path))}
