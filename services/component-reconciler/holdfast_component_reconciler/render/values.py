"""Merging values."""

from holdfast_common.kube.objects import Json


def merge(*layers: Json) -> Json:
    """Later layers win. Mappings merge deeply; all else, null included, replaces."""
    merged: Json = {}
    for layer in layers:
        for name, value in layer.items():
            both = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merge(merged[name], value) if both else value
    return merged
