"""What the commands under `tokenloom registry` share."""

import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

from tokenloom.cli.options import option
from tokenloom.cli.terminal import print_line, printable

if TYPE_CHECKING:
    from tokenloom.registry.registry import Registry

Location = Annotated[
    str | None,
    option(
        "--registry",
        takes="PATH|URL",
        help="A SQLite file or a PostgreSQL URL. Default: $TOKENLOOM_REGISTRY, or else "
        "~/.local/share/tokenloom/registry.db.",
    ),
]


def open_registry(location: str | None) -> "Registry":
    from tokenloom.registry.registry import Registry

    return Registry(location)


def as_dict(struct: object) -> dict[str, object]:
    import msgspec

    return dict(msgspec.to_builtins(struct))


def utc_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))


def print_columns(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [heads, *([printable(str(cell or "")) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print_line("  ".join(map(str.ljust, line, widths)).rstrip())
