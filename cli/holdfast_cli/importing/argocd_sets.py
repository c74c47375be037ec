"""Argo CD's ApplicationSets as ComponentSets, by pure functions.

The template is translated as an Application, with a plain word in the place of each parameter.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from holdfast_cli.importing.translation import Fields, Translation, compact
from holdfast_common.kube.objects import Json, key_of

_PARAMETER = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_INDEXED = re.compile(r'index \.(\S+) "([^"]+)"')
_WORD = re.compile(r"zzparameter(\d+)zz")
_OF_FOLDERS = {
    **dict.fromkeys(("path", "path.path"), "path"),
    **dict.fromkeys(("path.basename", "path.basenameNormalized"), "folder"),
}
_OF_CLUSTERS = dict.fromkeys(("name", "nameNormalized"), "cluster")
#: It stands for a cluster's address, which only the destination may use.
_SERVER = "server of the cluster"
_ARGOS_LABEL = "argocd.argoproj.io/secret-type"


@dataclass
class _Parameters:
    """What the generators give, and the words that stand for it."""

    #: For each of Argo CD's parameters: our variable, or a text with further parameters.
    variables: dict[str, str] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    rows: list[dict[str, str]] = field(default_factory=list)
    has_clusters: bool = False
    #: The repository and revision of a generator `git`.
    repository: tuple[str, str] | None = None
    #: The variables that have been given a word, by its number.
    used: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)

    def with_words(self, text: str, *, nested: bool = False) -> str:
        def word(found: re.Match[str]) -> str:
            written = found[1].strip(" -")
            name = _INDEXED.sub(r"\1.\2", written).removeprefix(".")
            if name in self.constants and not nested:
                return self.with_words(self.constants[name], nested=True)
            if self.has_clusters and name.startswith("metadata.labels."):
                self.variables[name] = name.removeprefix("metadata.")
            if name not in self.variables:
                self.unknown.append(written)
            self.used.append(self.variables.get(name, re.sub(r"\W+", "-", name)))
            return f"zzparameter{len(self.used) - 1}zz"

        return _PARAMETER.sub(word, text)

    def with_variables(self, text: str) -> str:
        return _WORD.sub(lambda found: f"${{set.{self.used[int(found[1])]}}}", text)

    def variable_in(self, text: object) -> str:
        """Return the variable that a text consists of, or ""."""
        found = _WORD.fullmatch(text) if isinstance(text, str) else None
        return self.used[int(found[1])] if found else ""

    def values_of(self, text: object) -> set[str]:
        """List what a text is for each element, if it is one variable of a list."""
        name = self.variable_in(text)
        return {row[name] for row in self.rows if name in row}


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(str(name)): _mapped(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def translate(obj: Json, application: Callable[[Json], Translation]) -> Translation:
    """Translate an ApplicationSet, given the way to translate an Application."""
    translation, parameters = Translation(obj, key_of(obj).name), _Parameters()
    spec = Fields.of_spec(obj, translation)
    generators = _generators(spec, parameters)
    if translation.left:  # without all its members, a set would list them as removals
        return translation
    template = _mapped(spec.mapping("template"), parameters.with_words)
    for written in dict.fromkeys(parameters.unknown):
        spec.report("template", f"{{{{{written}}}}} has no variable; write out what it gives")
    metadata, given = (template.get(name) or {} for name in ("metadata", "spec"))
    if not isinstance(metadata, dict) or not isinstance(given, dict) or "name" not in metadata:
        spec.report("template", "it needs a metadata.name and a spec; mend that")
        return translation
    kube_config = _destination(given, spec, parameters)
    revision = _common_revision(given, spec, parameters)
    strategy, policy = spec.section("strategy"), given.get("syncPolicy") or {}
    waves = _waves(strategy, metadata.get("labels") or {}, parameters)
    if waves and isinstance(policy, dict):  # RollingSync starts each sync itself
        given["syncPolicy"] = policy | {"automated": policy.get("automated") or {"selfHeal": True}}
    keeps = spec.section("syncPolicy").flag("preserveResourcesOnDeletion")
    place = {"name": str(metadata["name"]), "namespace": key_of(obj).namespace}
    finalizers = [] if keeps else ["resources-finalizer.argocd.argoproj.io"]
    member = application(
        obj | {"kind": "Application", "metadata": place | {"finalizers": finalizers}, "spec": given}
    )
    for own, theirs in ((translation.left, member.left), (translation.notes, member.notes)):
        own += (parameters.with_variables(f"spec.template.{text}") for text in theirs)
    source = member.spec.get("sourceRef") or {}
    for choice in ("branch", "tag", "semver", "commit"):
        if revision and choice in source.get("git", ()):
            source["git"][choice] = revision
    if "zzparameter" in str(member.spec.get("values")):
        spec.note("template", "a variable in the values is text, even if it looks like a number")
    made = {
        "metadata": compact(
            {
                "name": place["name"],
                "labels": metadata.get("labels"),
                "annotations": member.annotations,
            }
        ),
        "spec": compact(member.spec | {"kubeConfig": kube_config}),
    }
    made = _mapped(made, parameters.with_variables)
    if _SERVER in str(made):
        spec.report("template", "a cluster's address is no variable; put it into a label")
    spec.skip("goTemplate", "goTemplateOptions", "ignoreApplicationDifferences", "preservedFields")
    spec.finish()
    translation.notes.append("a member that is no longer generated stays until holdfast prune")
    if source:
        translation.spec = {"generators": generators, "template": made, "waves": waves}
    return translation


def _generators(spec: Fields, parameters: _Parameters) -> list[Json]:
    listed = list(spec.sections("generators"))
    if len(listed) != 1:
        spec.report("generators", "a set's generators are multiplied; make a set of each of these")
        return []
    return _generator(listed[0], parameters)


def _generator(generator: Fields, parameters: _Parameters) -> list[Json]:
    made: list[Json] = []
    if "matrix" in generator:
        parts = generator.section("matrix").sections("generators")
        made = [inner for part in parts for inner in _generator(part, parameters)]
    for name, read in (("list", _list), ("clusters", _clusters), ("git", _folders)):
        if name in generator:
            section = generator.section(name)
            made.append(read(section, parameters))
            values = section.mapping("values")
            parameters.constants |= {f"values.{key}": str(text) for key, text in values.items()}
            if any((section.mapping("template").get("spec") or {}).values()):
                section.report("template", "move it into the template of the ApplicationSet")
    generator.finish()
    return made


def _list(section: Fields, parameters: _Parameters) -> Json:
    def flat(mapping: Json, prefix: str = "") -> dict[str, str]:
        row: dict[str, str] = {}
        for name, value in mapping.items():
            if isinstance(value, dict):
                row |= flat(value, f"{prefix}{name}.")
            elif isinstance(value, list) or "{{" in str(value):
                section.report("elements", f"{name} is no plain value; write one")
            else:
                row[f"{prefix}{name}"] = (
                    str(value).lower() if isinstance(value, bool) else str(value)
                )
        return row

    rows = list(map(flat, section.items("elements")))
    parameters.rows += rows
    parameters.variables |= {name: name for row in rows for name in row}
    return {"list": rows}


def _clusters(section: Fields, parameters: _Parameters) -> Json:
    parameters.has_clusters = True
    parameters.variables |= _OF_CLUSTERS | {"server": _SERVER}
    selector = section.mapping("selector")
    labels = {k: v for k, v in (selector.get("matchLabels") or {}).items() if k != _ARGOS_LABEL}
    selector = compact(selector | {"matchLabels": labels})
    return {"clusters": {"selector": selector or {"matchLabels": {"holdfast.dev/cluster": "true"}}}}


def _folders(section: Fields, parameters: _Parameters) -> Json:
    parameters.variables |= _OF_FOLDERS
    parameters.repository = section.text("repoURL"), section.text("revision")
    section.skip("requeueAfterSeconds")
    section.refuse("files", "there is no such generator; put the files' values into a list")
    entries = [
        (entry.text("path"), entry.flag("exclude")) for entry in section.sections("directories")
    ]
    globs = [path for path, is_excluded in entries if not is_excluded]
    if len(globs) > 1 or "{{" in str([entries, parameters.repository]):
        section.report(
            "directories", "a set takes one pattern, without variables; make several sets"
        )
    excluded = [path for path, is_excluded in entries if is_excluded]
    return {"folders": compact({"glob": globs[0] if globs else "*", "exclude": excluded})}


def _destination(given: Json, spec: Fields, parameters: _Parameters) -> Json | None:
    """Take a cluster that differs by member out of the Application, and return its kubeConfig."""
    if not isinstance(destination := given.get("destination"), dict):
        return None
    for name in ("server", "name"):
        variable = parameters.variable_in(destination.get(name))
        values = parameters.values_of(destination.get(name))
        if len(values) == 1:
            destination[name] = values.pop()
        elif variable:
            del destination[name]
            secret = f"${{set.{variable}}}" if name == "name" else "${set.cluster}"
            labels = ", and the labels of spec.generators" * parameters.has_clusters
            spec.report(
                "template",
                f"Argo CD's Secrets have no kubeconfig; create for each cluster a Secret {secret} "
                f"with one under the key value{labels}",
            )
            return {"secretRef": {"name": secret}}
    return None


def _common_revision(given: Json, spec: Fields, parameters: _Parameters) -> str:
    """Give the Application one value of a revision that differs by member, and return its word.

    That value decides whether all of them are taken for branches or for tags.
    """
    source = given.get("source")
    if not isinstance(source, dict):
        return ""
    own = str(source.get("repoURL")), str(source.get("targetRevision") or "HEAD")
    url, revision = parameters.repository or own
    if (url.removesuffix(".git"), revision or "HEAD") != (own[0].removesuffix(".git"), own[1]):
        spec.report("generators", "folders come from the template's source; make the two the same")
    if "chart" in source or not (values := parameters.values_of(own[1])):
        return ""
    if len(values) > 1 and ("HEAD" in values or len({"." in value for value in values}) > 1):
        spec.report("template", "targetRevision must be a branch for all members, or a tag for all")
    source["targetRevision"] = min(values)
    return own[1] if len(values) > 1 else ""


def _waves(strategy: Fields, labels: Json, parameters: _Parameters) -> list[Json]:
    strategy.skip("deletionOrder")
    if strategy.text("type") != "RollingSync":
        strategy.skip("rollingSync")
        return []
    waves = []
    for step in strategy.section("rollingSync").sections("steps"):
        match = {}
        for expression in step.sections("matchExpressions"):
            variable = parameters.variable_in(labels.get(expression.text("key")))
            values = expression.items("values", str)
            if expression.text("operator") != "In" or not variable:
                expression.report(
                    "key", "a wave matches the values of variables; write it that way"
                )
            match[variable or "variable"] = values[0] if len(values) == 1 else values
        most = str(step.anything("maxUpdate", "100%"))
        if most != "100%" and not (most.isdecimal() and int(most)):
            step.report("maxUpdate", "give the wave a maxParallel of at least 1, as a number")
        waves.append(
            compact(
                {"match": match, "maxParallel": int(most) or None if most.isdecimal() else None}
            )
        )
    strategy.note("rollingSync", "members that no step selects go last, where Argo CD skips them")
    return waves
