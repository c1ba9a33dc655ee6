"""A rollout as data: what was asked for, and what has been seen. Shares run from 0 to 1."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

Kind = Literal["shadow", "canary"]
State = Literal["running", "promoted", "rolled_back", "stopped"]


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """A canary that is above any of these is rolled back. None sets no limit."""

    # Of its requests, those that it failed.
    error_share: float | None = 0.01
    # How much more of its requests it refused as bad input than the current version of its own.
    refusal_rise: float | None = 0.05
    # Of its ids, how much more is unknown than of the current version's for the same texts.
    unknown_rise: float | None = 0.001
    # Its tokens over the current version's, for the same texts.
    token_ratio: float | None = None
    # Its time over the current version's, for the same texts.
    latency_ratio: float | None = None
    # Of the texts, those whose ids differ.
    differing_share: float | None = None


class Plan(Struct, frozen=True, forbid_unknown_fields=True):
    kind: Kind
    # A shadow has one.
    shares: tuple[float, ...]
    # A canary's step lasts until it has had both.
    step_seconds: float = 300
    step_requests: int = 100
    limits: Limits = Limits()
    allow_different_ids: bool = False
    # Without it, a canary that is a breaking change stays at its last share.
    allow_breaking: bool = False


class Findings(Struct, frozen=True):
    """Sums over all steps. A ratio is None until there is something to divide by."""

    # Those that a canary answered, or that a shadow picked.
    requests: int = 0
    errors: int = 0
    # Texts that both versions encoded, and requests that found the queue full.
    compared: int = 0
    dropped: int = 0
    different_ids: int = 0
    different_counts: int = 0
    current_tokens: int = 0
    candidate_tokens: int = 0
    # The figures that `Limits` bounds.
    error_share: float | None = None
    refusal_rise: float | None = None
    unknown_rise: float | None = None
    token_ratio: float | None = None
    latency_ratio: float | None = None
    differing_share: float | None = None


class Rollout(Struct, frozen=True):
    id: int
    # The registry's name, and the alias that the candidate is meant for.
    name: str
    alias: str
    current_version: int
    candidate_version: int
    current_fingerprint: str
    candidate_fingerprint: str
    # What `diff` says of the two.
    verdict: str
    plan: Plan
    state: State
    # The place in `plan.shares`, and the share there.
    step: int
    share: float
    started: float
    step_started: float
    ended: float | None
    # Why it ended.
    reason: str | None
    findings: Findings

    @property
    def ids_differ(self) -> bool:
        """A chat's ids can change under one fingerprint, which only the verdict shows."""
        return self.verdict == "breaking" or self.current_fingerprint != self.candidate_fingerprint
