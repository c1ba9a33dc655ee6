"""Starting, listing and ending rollouts, and moving a canary on."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from msgspec import json, to_builtins
from sqlalchemy import ColumnElement, Connection, select

from tokenloom.arguments import whole_number
from tokenloom.errors import InputError
from tokenloom.registry import aliases, audit_log
from tokenloom.registry.database import Database, stored_json, upsert
from tokenloom.registry.locations import check_alias
from tokenloom.registry.records import ConflictError
from tokenloom.registry.registry import Registry
from tokenloom.registry.rollout_records import Plan, Rollout, State
from tokenloom.registry.rollout_rules import Steps, findings_of, next_move, require_sound, summed
from tokenloom.registry.traffic_tables import rollout_counts, rollouts

# The audit log's actor for what a rollout decides by itself.
_ITSELF = "rollout"
_RUNNING = rollouts.c.state == "running"
_ENDED_LISTED = 20


class NoRolloutError(InputError):
    """No rollout has that number."""


def start(
    registry: Registry, candidate: str, alias: str, plan: Plan, *, actor: str | None = None
) -> Rollout:
    """Try the version `candidate` on the traffic of its name's `alias`."""
    from tokenloom.audit.diff import diff

    check_alias(alias)
    require_sound(plan)
    new = registry.resolve(candidate)
    old = registry.resolve(target := f"{new.name}@{alias}")
    if old.number == new.number:
        raise ConflictError(f"{target} is at version {new.number} already. Name another.")
    verdict = diff(registry.load(old.reference), registry.load(new.reference)).verdict
    now = time.time()
    row = {
        "name": new.name,
        "alias": alias,
        "current_version": old.number,
        "candidate_version": new.number,
        "current_fingerprint": old.fingerprint,
        "candidate_fingerprint": new.fingerprint,
        "verdict": verdict,
        "plan": json.encode(plan).decode(),
        "state": "running",
        "step": 0,
        "started": now,
        "step_started": now,
    }
    with registry.database.write() as connection:
        _settle(connection, now)
        if aliases.current(connection, new.name, alias) != old.number:
            raise ConflictError(f"{target} has just moved. Look at its history, and try again.")
        same = (rollouts.c.name == new.name) & (rollouts.c.alias == alias)
        if other := connection.scalar(select(rollouts.c.id).where(_RUNNING, same)):
            raise ConflictError(f"Rollout {other} is running on {target}. Stop it first.")
        number = connection.scalar(rollouts.insert().returning(rollouts.c.id), row)
        made = _one(connection, number)
        if plan.kind == "canary" and made.ids_differ and not plan.allow_different_ids:
            raise ConflictError(
                f"{new.reference} may give other ids than {target} (diff says: {verdict}). Try "
                "it as a shadow, or, if its callers route by the fingerprint, pass "
                "allow_different_ids (--allow-different-ids)."
            )
        _record(connection, made, "start", actor, plan=to_builtins(plan))
    return made


def stop(database: Database, number: int, *, actor: str | None = None) -> Rollout:
    """End it, and leave the alias where it is."""
    number = whole_number("The rollout's number", number, 1, 2**31 - 1, flag=False)
    # A write would create a registry where a path was mistyped.
    with database.read() as connection:
        _one(connection, number)
    with database.write() as connection:
        rollout = _one(connection, number)
        if rollout.state != "running":
            raise ConflictError(f"Rollout {number} has ended already. {rollout.reason}")
        _end(connection, rollout, "stopped", "It was stopped on request.", time.time(), actor)
        return _one(connection, number)


def abandon(database: Database, number: int) -> None:
    """End it, unless another worker has. Once promoted, the candidate would split the replicas."""
    with database.write() as connection:
        rollout = _one(connection, number)
        if rollout.state == "running":
            state: State = "rolled_back" if rollout.plan.kind == "canary" else "stopped"
            reason = "A server could not load the candidate. Its log says why."
            _end(connection, rollout, state, reason, time.time())


def listed(connection: Connection) -> list[Rollout]:
    """All that are running, and then the last that ended, newest first."""
    last = select(rollouts.c.id).where(~_RUNNING).order_by(rollouts.c.ended.desc())
    ended = rollouts.c.id.in_(last.limit(_ENDED_LISTED))
    return [rollout for which in (_RUNNING, ended) for rollout, _ in _read(connection, which)]


def add_counts(connection: Connection, counts: Mapping[tuple[int, int], Counter[str]]) -> None:
    """The keys are a rollout's number and its step."""
    rows = [
        {"rollout": number, "step": step, "figure": figure, "amount": amount}
        for (number, step), figures in counts.items()
        for figure, amount in figures.items()
    ]
    upsert(connection, rollout_counts, rows, add=["amount"])


def advance(database: Database, now: float) -> list[Rollout]:
    """Make the moves that are due, and give the rollouts that still run.

    Every worker calls this. A move is judged again under the write lock, so only one makes it.
    """
    with database.read() as connection:
        running = _read(connection, _RUNNING)
        is_due = any(_overtaken(connection, r) or next_move(r, steps, now) for r, steps in running)
    if is_due:
        with database.write() as connection:
            _settle(connection, now)
            running = _read(connection, _RUNNING)
    return [rollout for rollout, _ in running]


def _settle(connection: Connection, now: float) -> None:
    for rollout, steps in _read(connection, _RUNNING):
        if ending := _overtaken(connection, rollout):
            _end(connection, rollout, *ending, now)
            continue
        match next_move(rollout, steps, now):
            case "roll_back", reason:
                _end(connection, rollout, "rolled_back", reason, now)
            case "promote", reason:
                _end(connection, rollout, "promoted", reason, now)
                aliases.move(
                    connection,
                    rollout.name,
                    rollout.alias,
                    rollout.candidate_version,
                    verdict=rollout.verdict,
                    actor=_ITSELF,
                    note=f"The end of rollout {rollout.id}",
                )
            case "raise", reason:
                _update(connection, rollout, step=rollout.step + 1, step_started=now)
                share = rollout.plan.shares[rollout.step + 1]
                _record(connection, rollout, "raise", _ITSELF, share=share, reason=reason)


def _overtaken(connection: Connection, rollout: Rollout) -> tuple[State, str] | None:
    """How it ends if someone has moved its alias."""
    version = aliases.current(connection, rollout.name, rollout.alias)
    if version == rollout.current_version:
        return None
    state: State = "promoted" if version == rollout.candidate_version else "stopped"
    return state, f"{rollout.name}@{rollout.alias} was moved to version {version} meanwhile."


def _end(
    connection: Connection,
    rollout: Rollout,
    state: State,
    reason: str,
    now: float,
    actor: str | None = _ITSELF,
) -> None:
    _update(connection, rollout, state=state, ended=now, reason=reason)
    action = {"promoted": "finish", "rolled_back": "rollback", "stopped": "stop"}[state]
    _record(connection, rollout, action, actor, reason=reason)


def _update(connection: Connection, rollout: Rollout, **values: object) -> None:
    connection.execute(rollouts.update().where(rollouts.c.id == rollout.id).values(values))


def _record(
    connection: Connection, rollout: Rollout, action: str, actor: str | None, **detail: object
) -> None:
    audit_log.record(
        connection,
        f"{rollout.plan.kind}_{action}",
        f"{rollout.name}@{rollout.alias}",
        actor=actor,
        detail={"rollout": rollout.id, "version": rollout.candidate_version, **detail},
    )


def _one(connection: Connection, number: Any) -> Rollout:
    for rollout, _ in _read(connection, rollouts.c.id == number):
        return rollout
    raise NoRolloutError(f"There is no rollout {number}. List them to see their numbers.")


def _read(connection: Connection, which: ColumnElement[bool]) -> list[tuple[Rollout, Steps]]:
    rows = connection.execute(select(rollouts).where(which).order_by(rollouts.c.id.desc())).all()
    if not rows:
        return []
    steps: dict[int, dict[int, Counter[str]]] = {row.id: defaultdict(Counter) for row in rows}
    counts = select(rollout_counts).where(rollout_counts.c.rollout.in_(list(steps)))
    for number, step, figure, amount in connection.execute(counts):
        steps[number][step][figure] = amount
    return [(_rollout(row._asdict(), steps[row.id]), steps[row.id]) for row in rows]


def _rollout(row: dict[str, Any], steps: Steps) -> Rollout:
    plan = stored_json(row.pop("plan"), Plan, f"The plan of rollout {row['id']}")
    share, findings = plan.shares[row["step"]], findings_of(summed(steps))
    return Rollout(**row, plan=plan, share=share, findings=findings)
