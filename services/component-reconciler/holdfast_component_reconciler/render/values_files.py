"""Reading and merging the files of `spec.valuesFiles`."""

from holdfast_common.config.units import in_words
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler import gaps
from holdfast_component_reconciler.api.spec import ValuesFile
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.files import Tree
from holdfast_component_reconciler.render.sops.decryption import Decryptor
from holdfast_component_reconciler.render.yaml.values import merge, read_values_file

_LARGEST = 8 << 20


def path_of(folder: str, file: ValuesFile) -> str:
    """Return the file's path from the root of its repository."""
    path = files.inside("" if file.path.startswith("/") else folder, file.path.lstrip("/") or ".")
    if not path:
        raise ComponentError(f"spec.valuesFiles: {file.path!r} is no file inside the source")
    return path


def read_file(tree: Tree, folder: str, file: ValuesFile) -> bytes | None:
    """Read one file, or return None if it is optional and missing."""
    gaps.refuse_gap_at(tree.root, path := path_of(folder, file))
    if (content := tree.list(path).get(path)) is None:
        if file.optional:
            return None
        where = "its repository" if file.git else "the source"
        raise ComponentError(f"spec.valuesFiles: {where} has no file {path}")
    if files.size_of(content) > _LARGEST:
        raise ComponentError(f"spec.valuesFiles: {path} is larger than {in_words(_LARGEST)}")
    return files.read(content)


def merged(
    wanted: tuple[ValuesFile, ...],
    remote: tuple[bytes | None, ...],
    tree: Tree,
    folder: str,
    decryptor: Decryptor | None,
) -> Json:
    """Merge the files in order. `remote` has the contents of those from other repositories."""
    fetched, layers = iter(remote), []
    for file in wanted:
        if (raw := next(fetched) if file.git else read_file(tree, folder, file)) is not None:
            name = path_of("" if file.git else folder, file)
            raw = files.read(decryptor.decrypted({name: raw})[name]) if decryptor else raw
            layers.append(read_values_file(raw, name))
    return merge(*layers)
