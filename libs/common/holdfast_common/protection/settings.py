"""Settings of every service on the protection engine."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from holdfast_common.config.fields import Section
from holdfast_common.config.manager import ControllerManagerConfiguration, Flag

# YAML reads a bare `off` as false.
_Mode = Annotated[
    Literal["off", "warn", "deny"],
    BeforeValidator(lambda value: "off" if value is False else value),
]


class DeletionWebhookSettings(Section):
    mode: _Mode = "off"
    """How to answer the DELETE of an object that is in use."""
    failure_policy: Literal["Ignore", "Fail"] = "Ignore"
    """In mode deny, whether to allow or refuse a DELETE when the referrers are not known."""
    exempt_users: list[str] = Field([])
    """Users whose deletions always pass."""


class ProtectionConfiguration(ControllerManagerConfiguration):
    flags: ClassVar[Mapping[str, Flag]] = {
        **ControllerManagerConfiguration.flags,
        "dry-run": Flag("dryRun", "log and count what would be done, and write nothing"),
    }

    dry_run: bool = False
    """Log and count what would be done; write nothing and take no Lease."""
    deletion_webhook: DeletionWebhookSettings = DeletionWebhookSettings()

    @property
    def awaited(self) -> frozenset[str]:
        """The built-in required resources, unless the configuration mentions one of them."""
        defaults, watched = self.default_resources, self.watched
        required = {n for n, default in defaults.items() if not default.optional and n in watched}
        return frozenset(required if all(watched[n] is defaults[n] for n in required) else ())

    @property
    def serves_webhook(self) -> bool:
        return self.deletion_webhook.mode != "off"

    @property
    def read_only(self) -> bool:
        return self.dry_run
