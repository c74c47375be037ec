"""Choosing among a repository's tags by a version range. It runs in a worker."""

from holdfast_component_reconciler import semver
from holdfast_component_reconciler.errors import ComponentError


def highest_tag(tags: bytes, constraint: str, url: str, chart: bool) -> str:
    """Pick the highest tag in the range from `tags`, which has one on each line.

    Like helm, it skips a chart's tags that start with a v.
    """
    listed = [tag.replace("_", "+") for tag in sorted(tags.decode().split("\n"))]
    if chart and constraint in listed:  # such as 1.2, which helm takes for that very tag
        return constraint.replace("+", "_")
    versions = [tag for tag in listed if not (chart and tag.startswith("v"))]
    if found := semver.highest(constraint, versions, three_parts=True):
        return found.replace("+", "_")
    latest = semver.highest(semver.ANY, versions, three_parts=True)
    hint = f"the highest is {latest}" if latest else "none is of the form 1.2.3"
    if skipped := semver.highest(constraint, listed, three_parts=True):
        hint = f"there is {skipped}, but a tag with a v has to be named exactly, as for helm"
    raise ComponentError(f"{url} has no tag in the range {constraint!r}; {hint}")
