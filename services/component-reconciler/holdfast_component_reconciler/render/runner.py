"""One render's folder, and its way to run programs there."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.workers.process import run_program


class ProgramFailed(ComponentError):
    """A program has ended with an error, whose text is in `complaint`."""

    def __init__(self, program: str, complaint: str) -> None:
        super().__init__(f"{program}: {complaint}")
        self.complaint = complaint


class Runner:
    """Runs programs in one render's folder, and records what has run."""

    def __init__(self, scratch: Path, max_output: int) -> None:
        self.folder = scratch / "render"
        # A render that has lent its worker starts again, and must not find its earlier files.
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        self.max_output = max_output
        #: The names of the programs that have been started.
        self.ran: set[str] = set()
        #: The text of the templates that have been run.
        self.templates: list[str] = []
        #: What the last program wrote to its standard error.
        self.log = ""
        #: The files that have been decrypted, whose text no message may quote.
        self.decrypted: set[str] = set()

    def run(
        self, name: str, arguments: Sequence[str], variables: Mapping[str, str] | None = None
    ) -> bytes:
        self.ran.add(name)
        status, output, self.log = run_program(name, arguments, self.folder, variables or {})
        if status:
            raise ProgramFailed(name, self.log or f"ended with status {status}")
        return bytes(output)
