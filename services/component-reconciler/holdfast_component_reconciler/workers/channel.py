"""The messages between the service and a worker, both of which run only our code."""

import io
import pickle
import struct
from typing import Any

from holdfast_common import KubeError
from holdfast_component_reconciler.errors import ComponentError, Retriable

#: The length of the message that follows.
HEADER = struct.Struct("!Q")
OUR_ERRORS = (ComponentError, Retriable, KubeError)


class Abandoned(BaseException):
    """The answer to a question when the job is to end, so that its worker can serve others."""


def encode(*message: object) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(message)
    return HEADER.pack(buffer.tell()) + buffer.getvalue()


def decode(body: bytes) -> tuple[Any, ...]:
    return tuple(pickle.loads(body))


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: object) -> Any:
        """Pickle our errors without their constructors, which take other arguments than `args`."""
        if isinstance(obj, OUR_ERRORS):
            return _rebuilt, (type(obj), obj.args), vars(obj)
        return NotImplemented


def _rebuilt(kind: type[Exception], args: tuple[object, ...]) -> Exception:
    return kind.__new__(kind, *args)
