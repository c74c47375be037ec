"""How a subcommand fails."""


class CommandError(Exception):
    """A subcommand's failure. Its message is complete, and is shown without a traceback."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status


class Missing(CommandError):
    """The object that was named does not exist."""
