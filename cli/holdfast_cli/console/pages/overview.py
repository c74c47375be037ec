"""The overview: what needs a person, and then all Components and sets."""

from collections import Counter
from collections.abc import Callable

from aiohttp import web

from holdfast_cli.console import words
from holdfast_cli.console.estate import Row
from holdfast_cli.console.visit import Visit
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.labels import Selector

_MOST_URGENT = 6
_FILTERS = "q", "namespace", "state", "cluster", "label"
#: Stands for the console's own cluster in the filter. No Secret can have this name.
_HERE = "(this cluster)"


async def show(visit: Visit) -> web.Response:
    estate, checkup = visit.console.estate, visit.console.checkup
    if estate.is_loaded or estate.obstacle:
        checkup.want()
    rows = sorted(estate, key=lambda row: row.key)
    urgency = list(words.NEEDS)
    needy = sorted((row for row in rows if row.needs), key=lambda row: urgency.index(row.needs[0]))
    try:
        fits, mistake = _filter(visit), ""
    except ValueError as error:
        fits, mistake = lambda _: False, str(error)
    return visit.show(
        "overview",
        is_forbidden=isinstance(estate.obstacle, Forbidden),
        is_filtered=any(map(visit.text, _FILTERS)),
        needs=Counter(need for row in needy for need in row.needs),
        urgent=needy[:_MOST_URGENT],
        more_urgent=len(needy[_MOST_URGENT:]),
        paged=visit.paged(list(filter(fits, rows))),
        total=len(rows),
        ready=sum(row.status["state"] == "Ready" for row in rows),
        namespaces=sorted({row.key.namespace for row in rows}),
        clusters=sorted({row.status["cluster"] or _HERE for row in rows if not row.is_set}),
        mistake=mistake,
    )


def _filter(visit: Visit) -> Callable[[Row], bool]:
    search, namespace, state, cluster, label = map(visit.text, _FILTERS)
    selector, terms = Selector.parse(label), search.lower().split()

    def fits(row: Row) -> bool:
        return (
            namespace in ("", row.key.namespace)
            and (
                state in ("", row.status["state"], *row.needs)
                or (state == "needs" and bool(row.needs))
            )
            and (not cluster or (not row.is_set and cluster == (row.status["cluster"] or _HERE)))
            and (not label or selector.matches(row.labels))
            and (not terms or all(term in row.words for term in terms))
        )

    return fits
