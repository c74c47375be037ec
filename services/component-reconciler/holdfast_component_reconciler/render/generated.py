"""Telling from a source's templates whether another render would give other objects."""

import base64
import contextlib
import re
from collections.abc import Iterator, Sequence

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.inventory import SECRET, type_of
from holdfast_component_reconciler.api.revision import Rendered

#: Sprig's functions whose result differs between two calls.
_RANDOM = re.compile(
    r"\b(rand(Alpha|AlphaNum|Ascii|Numeric|Bytes|Int)|uuidv4|shuffle|now|htpasswd|bcrypt|encryptAES"
    r"|gen(PrivateKey|CA|SelfSignedCert|SignedCert)(WithKey)?)\b"
)
_FIRST_TIME = re.compile(r"IsInstall|IsUpgrade|-install\b")


def depends_on_the_past(templates: str) -> bool:
    """Tell whether a render of what is already deployed has to differ from a first one."""
    return bool(_RANDOM.search(templates) or _FIRST_TIME.search(templates))


def generated_secrets(objects: Sequence[Rendered], templates: str) -> tuple[str, ...]:
    """Name the Secrets with a value that the source may have drawn at random.

    A value is not one if it stands in `templates`, which has the given values too.
    """
    if not _RANDOM.search(templates):
        return ()
    return tuple(
        str(body["metadata"].get("name"))
        for body in (rendered.body for rendered in objects)
        if type_of(body) == SECRET
        if not all(any(form in templates for form in forms) for forms in _values(body))
    )


def _values(secret: Json) -> Iterator[list[str]]:
    """Yield each value of a Secret in its forms: as it is written, and decoded."""
    for name in ("data", "stringData"):
        section = secret.get(name)
        for value in filter(None, section.values()) if isinstance(section, dict) else ():
            forms = [str(value)]
            with contextlib.suppress(ValueError):
                forms += [base64.b64decode(forms[0], validate=True).decode()] * (name == "data")
            yield forms
