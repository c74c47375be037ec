"""How the sandbox fails."""


class SandboxError(Exception):
    """A failure of the sandbox. Its message is complete: show it without a traceback."""
