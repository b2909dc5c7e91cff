"""The error that the flows and the documented modules raise."""

from trimtab.runtime.errors import UserError

__all__ = ["UserError"]
