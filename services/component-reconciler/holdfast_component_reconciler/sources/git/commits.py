"""A commit's subject and author, which are kept beside its files."""

from pathlib import Path

#: No listing of an artifact's files enters this folder.
_RECORD = ".git/holdfast-commit"
_LONGEST = 200


def record(root: Path, commit: bytes) -> None:
    """Note the subject and author of a commit object, without the author's address."""
    headers, _, message = commit.decode(errors="replace").partition("\n\n")
    author = next((line for line in headers.split("\n") if line.startswith("author ")), "")
    parts = message.strip().partition("\n")[0], author.removeprefix("author ").partition("<")[0]
    subject, name = ("".join(filter(str.isprintable, part[:_LONGEST])).strip() for part in parts)
    (root / _RECORD).parent.mkdir(exist_ok=True)
    (root / _RECORD).write_text(f"{subject}\n{name or 'unknown'}", encoding="utf-8")


def recorded(root: Path) -> tuple[str, str]:
    subject, _, author = (root / _RECORD).read_text(encoding="utf-8").partition("\n")
    return subject, author
