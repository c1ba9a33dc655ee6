"""Where a registry is, and how its versions are named. `load` imports this, so it stays light."""

import os
import re
from typing import TypeGuard

from tokenloom.errors import InputError

VARIABLE = "TOKENLOOM_REGISTRY"
_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
_ALIAS = r"[A-Za-z][A-Za-z0-9._-]{0,99}"
# Always the highest version, so no one may move it.
LATEST = "latest"


def default_location() -> str:
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return os.environ.get(VARIABLE) or os.path.join(data, "tokenloom", "registry.db")


def is_reference(source: object) -> bool:
    """Whether it has the form name@version or name@alias."""
    return isinstance(source, str) and bool(
        re.fullmatch(f"{_NAME}@([0-9]{{1,9}}|{_ALIAS})", source)
    )


def is_registered(source: object) -> TypeGuard[str]:
    """Whether it is to be looked up in the registry. A path that exists comes first."""
    return is_reference(source) and not os.path.exists(str(source))


def parse_reference(reference: str) -> tuple[str, int | str]:
    if not is_reference(reference):
        raise InputError(
            f"{reference!r:.80} names no version. Write NAME@NUMBER or NAME@ALIAS, as in chat@3."
        )
    name, _, pick = reference.partition("@")
    return name, int(pick) if pick.isdigit() else pick


def check_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(_NAME, name):
        raise InputError(
            f"{name!r:.80} cannot be a name in the registry. Use up to 100 ASCII letters, digits, "
            "'.', '_' and '-', starting with a letter or digit."
        )


def check_alias(alias: str) -> None:
    if alias == LATEST:
        raise InputError(f"{LATEST!r} always means the highest version. Choose another alias.")
    if not isinstance(alias, str) or not re.fullmatch(_ALIAS, alias):
        raise InputError(
            f"{alias!r:.80} cannot be an alias. Use up to 100 ASCII letters, digits, "
            "'.', '_' and '-', starting with a letter."
        )
