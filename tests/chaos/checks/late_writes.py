"""Whether only leaders wrote, and only until their renewal deadline."""

import collections
import re

from tests.chaos.checks.record import sender
from tests.chaos.fleet import RENEW_DEADLINE
from tests.chaos.history import HOME
from tests.chaos.violations import Breach, Violation

#: From a replica's last check to the proxy's clock, on busy cores.
_TRANSIT = 0.5
#: A question about one's own rights is a POST, but stores nothing.
_REVIEW = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


def violations(record):
    replicas = {f"Bearer {each.token}": each for each in record.replicas}
    deadlines = collections.defaultdict(float)
    for request in record.requests:
        if request.method == "GET" or request.url.startswith(_REVIEW):
            continue
        replica = replicas[sender(request)]
        adds_records = request.method != "DELETE" and f"/namespaces/{HOME}/secrets" in request.url
        if replica.service == "recycle-bin" and adds_records:
            continue  # any replica may store what it has seen
        if re.search(r"/leases\b(?!.*checkpoint)", request.url):
            if request.status in (200, 201):
                deadlines[sender(request)] = request.at + RENEW_DEADLINE
            continue
        record.counts["writes"] += 1
        if request.at > (due := deadlines[sender(request)]) + _TRANSIT:
            # Checked before a SIGSTOP and sent after it. The other checks judge its harm.
            if any(0 <= request.at - each < _TRANSIT for each in replica.resumed_at):
                record.counts["writes delayed by SIGSTOP"] += 1
            elif request.at - _stalled(record, due, request.at) < due + _TRANSIT:
                record.counts["writes that a stalled proxy stamped late"] += 1
            else:
                detail = f"{replica.service}: {request.method} {request.url}"
                yield Violation(Breach.LATE_WRITE, detail)


def _stalled(record, start, end):
    return sum(max(min(end, until) - max(start, since), 0) for since, until in record.stalls)
