"""Numbers as a reader wants them. None, where there is nothing to measure, is a dash."""

MISSING = "–"


def whole(number: float | None) -> str:
    return MISSING if number is None else f"{number:,.0f}"


def decimal(number: float | None) -> str:
    return MISSING if number is None else f"{number:,.2f}"


def times(ratio: float | None) -> str:
    return MISSING if ratio is None else f"{ratio:,.1f}×"


def percent(share: float | None) -> str:
    """Only nothing is 0% and only everything is 100%, so that a small loss still shows."""
    if share is None:
        return MISSING
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def money(amount: float | None) -> str:
    return f"{amount:.2g}" if amount and 0.0001 <= amount < 0.1 else decimal(amount)


def size(count: float) -> str:
    if count < 1000:
        return counted(int(count), "byte")
    for unit in ("kB", "MB", "GB"):
        count /= 1000
        if count < 999.95:
            return f"{count:.1f} {unit}"
    return f"{count / 1000:,.1f} TB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
