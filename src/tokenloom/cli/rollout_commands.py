"""`tokenloom registry rollout`: shadows and canaries."""

from typing import Annotated

import typer
from msgspec import to_builtins
from msgspec.structs import asdict, replace
from typer import Argument, Option

from tokenloom.cli.help import Commands
from tokenloom.cli.options import AsJson, RegistryLocation, given
from tokenloom.cli.terminal import print_json, print_line, print_rows
from tokenloom.errors import InputError
from tokenloom.registry import rollouts
from tokenloom.registry.registry import Registry
from tokenloom.registry.rollouts import Limits, Plan, Rollout

group = typer.Typer(
    cls=Commands, no_args_is_help=True, help="Try a version on a service's traffic."
)

Candidate = Annotated[str, Argument(metavar="NAME@VERSION", help="The candidate.")]
Alias = Annotated[str, Argument(metavar="[ALIAS]", help="Whose traffic it is tried on.")]


@group.command()
def shadow(
    candidate: Candidate,
    alias: Alias = "prod",
    *,
    share: Annotated[float, Option("--share", metavar="SHARE", help="Of the requests.")] = 0.1,
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Also encode a share of the traffic with a candidate, and compare. No response changes."""
    _start(location, candidate, alias, Plan("shadow", (share,)), as_json)


@group.command()
def canary(
    candidate: Candidate,
    alias: Alias = "prod",
    *,
    shares: Annotated[
        str, Option(metavar="SHARE,...", help="Of the callers, at each step.")
    ] = "0.05,0.25,1",
    step_seconds: Annotated[
        float | None, Option(metavar="N", help="A step's least time. Default: 300.")
    ] = None,
    step_requests: Annotated[
        int | None, Option(metavar="N", help="A step's least requests. Default: 100.")
    ] = None,
    limit: Annotated[
        list[str] | None,
        Option(
            metavar="FIGURE=MOST",
            help="Roll back above it: error_share (default 0.01), refusal_rise (0.05), "
            "unknown_rise (0.001), token_ratio, latency_ratio or differing_share. MOST may be "
            "none. Repeat for more.",
        ),
    ] = None,
    allow_different_ids: Annotated[
        bool,
        Option("--allow-different-ids", help="For callers that route by the fingerprint only."),
    ] = False,
    allow_breaking: Annotated[
        bool, Option("--allow-breaking", help="Promote at the end, even if that is breaking.")
    ] = False,
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Answer a rising share of callers with a candidate, then promote it or roll it back."""
    plan = Plan(
        "canary",
        _shares_in(shares),
        limits=_limits_in(limit or []),
        allow_different_ids=allow_different_ids,
        allow_breaking=allow_breaking,
        **given(step_seconds=step_seconds, step_requests=step_requests),
    )
    _start(location, candidate, alias, plan, as_json)


@group.command()
def stop(
    number: Annotated[int, Argument(metavar="NUMBER")],
    *,
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """End a rollout, and leave its alias where it is."""
    _print(rollouts.stop(Registry(location).database, number), as_json)


@group.command("list")
def list_rollouts(*, location: RegistryLocation = None, as_json: AsJson = False) -> None:
    """Show the running rollouts and the last that ended, with what each has found."""
    with Registry(location).database.read() as connection:
        found = rollouts.listed(connection)
    if as_json:
        return print_json({"rollouts": to_builtins(found)})
    if not found:
        print_line("There are no rollouts.")
    for place, rollout in enumerate(found):
        if place:
            print_line("")
        print_rows(_rows(rollout))


def _start(location: str | None, candidate: str, alias: str, plan: Plan, as_json: bool) -> None:
    _print(rollouts.start(Registry(location), candidate, alias, plan), as_json)


def _shares_in(option: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, option.split(",")))
    except ValueError:
        raise InputError(
            f"--shares {option!r:.80} is not a list of shares. Write it as in 0.05,0.25,1."
        ) from None


def _limits_in(listed: list[str]) -> Limits:
    limits = Limits()
    for option in listed:
        name, _, most = option.partition("=")
        try:
            limits = replace(limits, **{name: None if most == "none" else float(most)})
        except (TypeError, ValueError):
            raise InputError(
                f"--limit {option!r:.80} is not FIGURE=MOST, as in token_ratio=1.1. The figures "
                f"are {', '.join(Limits.__struct_fields__)}."
            ) from None
    return limits


def _print(rollout: Rollout, as_json: bool) -> None:
    if as_json:
        print_json(to_builtins(rollout))
    else:
        print_rows(_rows(rollout))


def _rows(rollout: Rollout) -> dict[str, str]:
    plan, found = rollout.plan, rollout.findings
    is_canary = plan.kind == "canary"
    state = f"{rollout.state.replace('_', ' ')}, at {rollout.share * 100:g}%"
    if is_canary:
        state += f" (step {rollout.step + 1} of {len(plan.shares)})"
    rows = {
        f"Rollout {rollout.id}": f"{plan.kind} of version {rollout.candidate_version} on "
        f"{rollout.name}@{rollout.alias}, against {rollout.current_version}: {rollout.verdict}",
        "State": f"{state}. {rollout.reason}" if rollout.reason else state,
    }
    if is_canary and rollout.state == "running":
        if rollout.ids_differ:
            rows["Callers"] = "only those that send X-Routes-By-Fingerprint: true"
        if rollout.verdict == "breaking" and not plan.allow_breaking:
            rows["At the end"] = "it stays at its last share, until you promote or stop it"
    if found.requests:
        rows["Requests"] = f"{found.requests:,}, with {found.dropped:,} dropped from comparison"
        rows["Texts compared"] = (
            f"{found.compared:,}: ids differ in {found.different_ids:,}, "
            f"counts in {found.different_counts:,}"
        )
    for name, most in asdict(plan.limits).items():
        value = getattr(found, name)
        parts = [] if value is None else [f"{value:.4g}"]
        if is_canary and most is not None:
            parts.append(f"limit {most:g}")
        if parts:
            rows[name] = ", ".join(parts)
    return rows
