"""Telling which of a folder's files may hold a secret, and so must not be in a Blueprint."""

import posixpath
import re
from collections.abc import Mapping

# These search the text, because a template is not YAML until it has run.
_MAKES_A_SECRET = re.compile(
    r"""\bkind["']?\s*:\s*(?:[&!]\S+\s+)*["']?Secret(?:List)?\b
      | \bstringData["']?\s*:
      | (?i:\bsecretGenerator\b)""",
    re.VERBOSE,
)
_MANIFEST = re.compile(r"""^["']?kind["']?\s*:""", re.MULTILINE)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY|AGE-SECRET-KEY-")
_DOTENV = re.compile(r".*\.env|\.env\..*")


def secret_files(files: Mapping[str, str]) -> set[str]:
    """Find the files that make or may feed a Secret, private keys and dotenv files.

    Any file may feed a Secret, as a chart's values, a generator's input or a patch. The exception
    is a manifest of another kind, unless a file that makes a Secret names it.
    """
    makers = {path for path, text in files.items() if _MAKES_A_SECRET.search(text)}
    mentions = "\n".join(files[path] for path in makers)

    def is_secret(path: str, text: str) -> bool:
        name = posixpath.basename(path)
        is_manifest = name.endswith((".yaml", ".yml")) and _MANIFEST.search(text)
        feeds = makers and (not is_manifest or name in mentions or name == "values.yaml")
        return bool(feeds or _PRIVATE_KEY.search(text) or _DOTENV.fullmatch(name))

    return makers | {path for path, text in files.items() if is_secret(path, text)}
