"""Typed failures of a request, independent of the HTTP library."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import msgspec

from holdfast_common.kube.objects import Json


class KubeError(Exception):
    """A request did not succeed."""

    retry_after: float = 0.0
    #: Trying the same request again may succeed.
    transient = False
    #: A write that failed like this may have been carried out all the same.
    maybe_applied = False


class CredentialsError(KubeError):
    """The kubeconfig, service account or exec plugin gave no usable credentials."""


class WriteRefused(KubeError):
    """This process may not write: it is not the leader, or it is a dry run."""


class Unreachable(KubeError):
    """No connection could be made, so nothing was sent."""

    transient = True


class NoReply(KubeError):
    """The request was sent, but its answer was cut off, unreadable or too late."""

    transient = True
    maybe_applied = True


class ApiError(KubeError):
    """The API server answered with a failure."""

    #: The fields that it objects to, such as `spec.ports[0].name`.
    fields: frozenset[str] = frozenset()

    def __init__(self, code: int, message: str, causes: frozenset[str] = frozenset()) -> None:
        super().__init__(f"{message} (HTTP {code})")
        self.code = code
        self.message = message
        self.causes = causes

    @property
    def namespace_terminating(self) -> bool:
        return "NamespaceTerminating" in self.causes


class Unauthorized(ApiError):
    """The API server did not accept the credentials (HTTP 401)."""

    transient = True  # the next attempt has reread its credentials


class Forbidden(ApiError):
    """The user may not make this request (HTTP 403)."""


class NotFound(ApiError):
    """The object does not exist."""


class NotServed(ApiError):
    """The path does not exist. Not a NotFound: the object may live on under another version."""


class Conflict(ApiError):
    """A resourceVersion or UID guard did not hold."""


class AlreadyExists(ApiError):
    """An object of that name exists already."""


class Expired(ApiError):
    """A watch or list cursor is of no more use; only a new list helps."""


class Invalid(ApiError):
    """The object did not pass validation (HTTP 422)."""


class TooManyRequests(ApiError):
    """The API server asks the client to slow down (HTTP 429)."""

    transient = True


class ServerError(ApiError):
    """The API server itself has failed (HTTP 5xx)."""

    transient = True
    maybe_applied = True


_BY_CODE: dict[int, type[ApiError]] = {
    401: Unauthorized,
    403: Forbidden,
    409: Conflict,
    410: Expired,
    422: Invalid,
    429: TooManyRequests,
}


def error_from_status(status: Json, code: int = 500) -> ApiError:
    """Classify a Status, as found in a response body or in a watch's ERROR event."""
    code = status.get("code") or code
    details = status.get("details") or {}
    causes = frozenset(cause.get("reason", "") for cause in details.get("causes") or ())
    if code == 404:
        kind: type[ApiError] = NotFound if details.get("name") else NotServed
    elif status.get("reason") == "AlreadyExists":
        kind = AlreadyExists
    elif "ResourceVersionTooLarge" in causes:
        kind = Expired
    else:
        kind = _BY_CODE.get(code, ServerError if code >= 500 else ApiError)
    error = kind(code, status.get("message") or "the API server gave no reason", causes)
    error.fields = frozenset(cause.get("field", "") for cause in details.get("causes") or ())
    error.retry_after = float(details.get("retryAfterSeconds") or 0)
    return error


def error_from_response(code: int, body: bytes, retry_after: str | None) -> ApiError:
    try:
        status = msgspec.json.decode(body)
    except msgspec.DecodeError:
        status = None
    if not isinstance(status, dict) or status.get("kind") != "Status":
        status = {"message": body[:200].decode(errors="replace").strip()}
    error = error_from_status(status, code)
    error.retry_after = max(error.retry_after, seconds_to_wait(retry_after or "") or 0)
    return error


def seconds_to_wait(retry_after: str) -> float | None:
    """Read the header Retry-After, which has either seconds or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        date = parsedate_to_datetime(retry_after).replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return max((date - datetime.now(UTC)).total_seconds(), 0.0)
