"""How the sandbox fails."""


class SandboxError(Exception):
    """The message is complete: show it without a traceback."""
