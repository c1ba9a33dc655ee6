"""Keys, rate limits, usage, the audit log and samples."""

from tokenloom.service.guard.guard import Guard, Key

__all__ = ["Guard", "Key"]
