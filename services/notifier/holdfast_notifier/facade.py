"""All that the `holdfast` command may use of this service."""

from holdfast_notifier.service import SERVICE

__all__ = ["SERVICE"]
