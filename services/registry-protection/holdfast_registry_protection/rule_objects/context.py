"""What all ProtectionRules of a process share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from holdfast_common.protection.engine import Engine
from holdfast_common.runtime.iteration import ManagerContext
from holdfast_registry_protection.config import RegistryProtectionConfiguration


@dataclass(frozen=True)
class RuleContext:
    """The manager's context, the configuration and the engine, for each rule reconciler."""

    manager_context: ManagerContext
    config: RegistryProtectionConfiguration
    engine: Engine
    #: Why the webhook does not follow the rules, if it does not.
    webhook_failure: Callable[[], str | None]
    #: Whether the webhook's registration is no longer being brought up to these resources.
    is_registered: Callable[[Sequence[str]], bool]

    @property
    def writes(self) -> bool:
        return self.manager_context.elected.is_set() and not self.config.read_only
