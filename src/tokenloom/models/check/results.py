"""What `check` finds. These structs are also its JSON, which docs/check.md describes."""

from typing import Any, Literal

from msgspec import Struct

from tokenloom.audit.records import as_record

FORMAT_VERSION = 1


class Finding(Struct, frozen=True):
    check: str
    severity: Literal["error", "warning"]
    message: str
    remedy: str


class Unchecked(Struct, frozen=True):
    check: str
    reason: str


class UnderTrained(Struct, frozen=True):
    id: int
    text: str
    # 1 for the median token, and near 0 for one that was never seen.
    score: float


Outcome = Finding | Unchecked


class Check(Struct, frozen=True):
    """True when there is no error."""

    ok: bool
    fingerprint: str
    findings: tuple[Finding, ...]
    passed: tuple[str, ...]
    unchecked: tuple[Unchecked, ...]
    under_trained: tuple[UnderTrained, ...] = ()
    format_version: int = FORMAT_VERSION

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    @property
    def warnings(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "warning")

    def to_dict(self) -> dict[str, Any]:
        """What `tokenloom check --json` prints."""
        return as_record(self)

    def __bool__(self) -> bool:
        return self.ok


def error(check: str, message: str, remedy: str) -> Finding:
    return Finding(check, "error", message, remedy)


def warning(check: str, message: str, remedy: str) -> Finding:
    return Finding(check, "warning", message, remedy)


def some(items: list[str], most: int = 5) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def quoted(tokens: list[str]) -> str:
    return some([f"{token!r:.60}" for token in tokens])
