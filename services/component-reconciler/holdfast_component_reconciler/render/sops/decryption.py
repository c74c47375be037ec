"""Decrypting files with the real sops, and with no keys but the Component's."""

import base64
import json
import re
from collections.abc import Mapping

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.files import Content, Files
from holdfast_component_reconciler.render.runner import ProgramFailed, Runner
from holdfast_component_reconciler.render.yaml.documents import read_documents, text_of

MARK = b"ENC[AES256_GCM,"
_LARGEST = 5 << 20
_MAC = r"ENC\[AES256_GCM,"
#: The marks of each format in their order. In one pattern, they would take quadratic time.
_FORMATS = {
    "dotenv": [rf"^sops_mac={_MAC}"],
    "ini": [r"^\[sops\]\s", rf"^mac\s*=\s*{_MAC}"],
    "json": [r"\A\s*\{", r'"sops"\s*:', rf'"mac"\s*:\s*"{_MAC}'],
    "yaml": [r"^sops:\s", rf"^[ \t]+mac:\s+['\"]?{_MAC}"],
}
_BY_SUFFIX = {".yaml": "yaml", ".yml": "yaml", ".json": "json", ".env": "dotenv", ".ini": "ini"}
_OWN_KEYS = ("age", "pgp")
_FLAT_KEY_SERVICE = re.compile(
    r"^[ \t]*(?!(sops_)?(key_groups__list_\d+__map_)?(age|pgp)__list_)\S*__list_.*\n?", re.M
)
#: An object's kind and name are no secret, even if the whole file is encrypted.
_IDENTITY = re.compile(r"^(apiVersion|kind):.*|^metadata:\n(?: +(name|namespace):.*\n)+", re.M)
_BEFORE_VALUE = re.compile(r"""^[\s-]*+("?[\w./-]+"?\s*(:\s|=))?\s*""")
_ARMORED = re.compile(r"-----BEGIN PGP PRIVATE KEY BLOCK-----(.*?)-----END", re.S)


class Decryptor:
    """Decrypts files with the Component's keys, and has their values masked."""

    def __init__(self, keys: Mapping[str, bytes], runner: Runner, redactor: Redactor) -> None:
        self._keys = keys
        self._runner = runner
        self._redactor = redactor

    def decrypted(self, given: Files, *, strict: bool = True) -> Files:
        """Return the files decrypted. Unless `strict`, one that cannot be decrypted stays as is."""
        plain = dict(given)
        for name in [n for n in given if files.contains(given[n], MARK)]:
            try:
                if found := _prepared(name, given[name]):
                    plain[name] = self._decrypt(name, *found)
                    self._runner.decrypted.add(name)
            except ComponentError:
                if strict:
                    raise
        return plain

    def _decrypt(self, name: str, form: str, output: str, text: str) -> bytes:
        home = self._runner.folder / "sops"
        files.write_files({"input": text.encode(), **self._key_files()}, home)
        variables = {
            "SOPS_AGE_KEY_FILE": str(home / "age"),
            "GNUPGHOME": str(home),
            "SOPS_DISABLE_VERSION_CHECK": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        arguments = [
            "--config=/dev/null",
            "decrypt",
            f"--input-type={form}",
            f"--output-type={output}",
        ]
        try:
            plain = self._runner.run("sops", [*arguments, "sops/input"], variables)
        except ProgramFailed as error:
            if "Failed to get the data key" in error.complaint:
                why = "no .agekey or .asc entry of the decryption Secret opens it"
            elif "MAC mismatch" in error.complaint:
                why = "it was changed after it was encrypted"
            elif output != form:  # such as nested YAML in a file named .env
                return self._decrypt(name, form, form, text)
            else:
                why = error.complaint.splitlines()[0]
            raise ComponentError(f"{name}: sops cannot decrypt it: {why}") from None
        for line in _IDENTITY.sub("", plain.decode(errors="replace")).splitlines():
            value = _BEFORE_VALUE.sub("", line).rstrip().removesuffix(",").strip("'\"")
            if value not in text:
                self._redactor.add(value)
        return plain

    def _key_files(self) -> Files:
        def texts(suffix: str) -> list[str]:
            return [text_of(key, name) for name, key in self._keys.items() if name.endswith(suffix)]

        # sops reads an old-style key ring by itself, so no gpg and no agent is needed.
        ring = b"".join(
            _dearmor(block) for text in texts(".asc") for block in _ARMORED.findall(text)
        )
        ages = [line.strip() for text in texts(".agekey") for line in text.splitlines()]
        return {"age": "\n".join(ages).encode(), "secring.gpg": ring}


def _dearmor(block: str) -> bytes:
    lines = (line.strip() for line in block.splitlines())
    try:
        return base64.b64decode(
            "".join(line for line in lines if ":" not in line and not line.startswith("="))
        )
    except ValueError:
        raise ComponentError("an .asc entry of the decryption Secret is damaged") from None


def _prepared(name: str, content: Content) -> tuple[str, str, str] | None:
    """Return the input format, output format and text for sops, or None if it is not encrypted."""
    if files.size_of(content) > _LARGEST:
        raise ComponentError(f"{name}: an encrypted file may have at most 5 MiB")
    text = text_of(files.read(content), name).replace("\r\n", "\n")
    form = next((form for form, marks in _FORMATS.items() if _has_in_order(text, marks)), None)
    if form is None:
        return None
    text = without_key_services(form, text, name)
    return form, _plain_form(name, form, text), text


def _has_in_order(text: str, marks: list[str]) -> bool:
    at = 0
    for mark in marks:
        if not (found := re.compile(mark, re.MULTILINE).search(text, at)):
            return False
        at = found.end()
    return True


def _plain_form(name: str, form: str, text: str) -> str:
    """Guess the plaintext's format. sops does not record it, and the envelope's may differ."""
    named = next((value for suffix, value in _BY_SUFFIX.items() if name.endswith(suffix)), None)
    if form in ("json", "yaml"):
        match [document for document, _ in read_documents(text, name)]:
            case [{"data": str(), **rest}] if rest.keys() == {"sops"}:
                return "binary"
    elif form == "dotenv" and not named and re.findall(r"(?m)^(?!sops_)(.+?)=", text) == ["data"]:
        return "binary"
    return named or form


def without_key_services(form: str, text: str, name: str) -> str:
    """Drop KMS and Vault entries. sops would call them, with this Pod's or node's identity."""
    if form == "dotenv":
        lines = text.splitlines(keepends=True)
        return "".join(
            _FLAT_KEY_SERVICE.sub("", line) if line.startswith("sops_") else line for line in lines
        )
    if form == "ini":
        body, header, metadata = text.partition("[sops]")
        return body + header + _FLAT_KEY_SERVICE.sub("", metadata)
    documents = [document for document, _ in read_documents(text, name)]
    if not all(isinstance(document, dict) for document in documents):
        raise ComponentError(f"{name}: not a file that sops wrote")
    metadata = json.dumps(_own_keys_only(documents[0].get("sops")))
    if form == "json":
        rest = json.loads(text) if len(documents) == 1 and text.rstrip().endswith("}") else {}
        return json.dumps({**rest, "sops": json.loads(metadata)})
    # The rest stays as it is, since comments and spelling count for the checksum.
    cleaned = re.sub(r"(?m)^sops:.*\n(?:[ \t].*\n?|\n)*", lambda _: f"sops: {metadata}\n", text)
    if any(
        parsed.get("sops") != json.loads(metadata) for parsed, _ in read_documents(cleaned, name)
    ):
        raise ComponentError(f"{name}: not a file that sops wrote")
    return cleaned


def _own_keys_only(metadata: object) -> object:
    """Keep only the age and PGP keys in sops's metadata, where every list is one of keys."""
    if not isinstance(metadata, dict):
        return None
    kept = {k: v for k, v in metadata.items() if k in _OWN_KEYS or not isinstance(v, list | dict)}
    if isinstance(groups := metadata.get("key_groups"), list):
        kept["key_groups"] = [_own_keys_only(group) for group in groups]
    return kept
