"""Which plans make sense, what a rollout's counts show, and what a canary does next."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import Literal

from msgspec.structs import asdict

from tokenloom.arguments import whole_number
from tokenloom.errors import InputError
from tokenloom.registry.rollout_records import Findings, Limits, Plan, Rollout

# Each figure's sum, for each step.
Steps = Mapping[int, Counter[str]]
Move = Literal["roll_back", "raise", "promote"]

_MOST_STEPS = 100


def require_sound(plan: Plan) -> None:
    shares = plan.shares
    within = 0 < len(shares) <= _MOST_STEPS and all(0 < share <= 1 for share in shares)
    if not within or any(later <= earlier for earlier, later in pairwise(shares)):
        raise InputError(
            f"The shares are {list(shares)!r:.80}. Give up to {_MOST_STEPS} rising numbers, above "
            "0 and at most 1, as in 0.05,0.25,1."
        )
    if plan.kind == "shadow" and len(shares) > 1:
        raise InputError("A shadow has one share. Give one, or start a canary.")
    whole_number("step_requests", plan.step_requests, 1, 10**12)
    numbers = {f"The limit on {name}": most for name, most in asdict(plan.limits).items()}
    for name, number in {"step_seconds (--step-seconds)": plan.step_seconds, **numbers}.items():
        if number is not None and not 0 <= number < math.inf:
            raise InputError(f"{name} is {number}. Give a number from 0 up.")


def findings_of(counts: Counter[str]) -> Findings:
    def ratio(part: str, whole: str) -> float | None:
        return counts[part] / counts[whole] if counts[whole] else None

    def rise(new: float | None, old: float | None) -> float | None:
        return None if new is None else new - (old or 0)

    return Findings(
        requests=counts["requests"],
        errors=counts["errors"],
        compared=counts["compared"],
        dropped=counts["dropped"],
        different_ids=counts["different_ids"],
        different_counts=counts["different_counts"],
        current_tokens=counts["current_tokens"],
        candidate_tokens=counts["candidate_tokens"],
        error_share=ratio("errors", "requests"),
        refusal_rise=rise(
            ratio("refused", "requests"), ratio("current_refused", "current_requests")
        ),
        unknown_rise=rise(
            ratio("candidate_unknown", "candidate_tokens"),
            ratio("current_unknown", "current_tokens"),
        ),
        token_ratio=ratio("candidate_tokens", "current_tokens"),
        latency_ratio=ratio("candidate_nanoseconds", "current_nanoseconds"),
        differing_share=ratio("different_ids", "compared"),
    )


def summed(steps: Steps) -> Counter[str]:
    return sum(steps.values(), Counter())


def next_move(rollout: Rollout, steps: Steps, now: float) -> tuple[Move, str] | None:
    """With its reason. None while the rollout should stay as it is."""
    plan = rollout.plan
    if plan.kind != "canary":
        return None
    step, whole = steps.get(rollout.step, Counter()), summed(steps)
    # The step alone, so that a good past hides nothing; and all, for counts that came late.
    for counts in (step, whole):
        if counts["requests"] >= plan.step_requests and (why := _crossed(plan.limits, counts)):
            return "roll_back", why
    unseen = step["dropped"] and not step["compared"]
    early = now - rollout.step_started < plan.step_seconds
    if unseen or early or step["requests"] < plan.step_requests:
        return None
    reason = f"It kept within its limits over {whole['requests']:,} requests."
    if rollout.step + 1 < len(plan.shares):
        return "raise", reason
    return ("promote", reason) if rollout.verdict != "breaking" or plan.allow_breaking else None


def _crossed(limits: Limits, counts: Counter[str]) -> str | None:
    findings = findings_of(counts)
    for name, most in asdict(limits).items():
        found = getattr(findings, name)
        if most is not None and found is not None and found > most:
            return (
                f"{name} was {found:.4g} over {findings.requests:,} requests, "
                f"above the limit of {most:g}."
            )
    return None
