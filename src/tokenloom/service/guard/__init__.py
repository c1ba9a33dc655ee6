"""Who may use the service, what they used, and what is kept of it."""

from tokenloom.registry.api_keys import Key
from tokenloom.service.guard.guard import Guard

__all__ = ["Guard", "Key"]
