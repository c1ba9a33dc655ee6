"""The commands under `tokenloom registry` for a service's keys, usage, audit log and samples."""

import json
from typing import Annotated

import typer
from msgspec import to_builtins
from typer import Argument

from tokenloom.cli.help import Commands
from tokenloom.cli.options import AsJson, RegistryLocation, option
from tokenloom.cli.terminal import print_columns, print_json, print_line, tell, utc_time
from tokenloom.registry import api_keys, audit_log, samples, usage
from tokenloom.registry.registry import Registry

keys_group = typer.Typer(
    cls=Commands, no_args_is_help=True, help="Make, list and revoke the service's API keys."
)
samples_group = typer.Typer(
    cls=Commands, no_args_is_help=True, help="The prompts that a service kept for replay."
)

Rate = Annotated[int | None, option(takes="N", help="Over all workers. Default: no limit.")]
Day = Annotated[str | None, option(takes="YYYY-MM-DD", help="A day in UTC, which is included.")]


@keys_group.command("create")
def create_key(
    name: Annotated[str, Argument(metavar="NAME", help="Whose it is.")],
    *,
    scope: Annotated[str, option(takes="read|admin", help="Default: read.")] = "read",
    requests_per_minute: Rate = None,
    tokens_per_minute: Rate = None,
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Make a key and print its secret. From then on, this registry's servers ask for keys."""
    database = Registry(location).database
    made = api_keys.create(
        database,
        name,
        scope=scope,
        requests_per_minute=requests_per_minute,
        tokens_per_minute=tokens_per_minute,
    )
    if as_json:
        print_json(to_builtins(made))
        return
    print_line(made.secret)
    tell(
        f"That is key {made.key.id}, which cannot be shown again. "
        f"It is for servers with --registry {database.place}."
    )


@keys_group.command("list")
def list_keys(*, location: RegistryLocation = None, as_json: AsJson = False) -> None:
    """List keys, without their secrets."""
    keys = api_keys.listed(Registry(location).database)
    if as_json:
        print_json({"keys": to_builtins(keys)})
        return
    heads = ("Id", "Name", "Scope", "Requests/min", "Tokens/min", "Made (UTC)", "Revoked (UTC)")
    rows = (
        (
            *(key.id, key.name, key.scope, key.requests_per_minute, key.tokens_per_minute),
            *(utc_time(key.created), key.revoked and utc_time(key.revoked)),
        )
        for key in keys
    )
    print_columns(heads, rows)


@keys_group.command("revoke")
def revoke_key(
    key_id: Annotated[str, Argument(metavar="ID")],
    *,
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """End a key for good. Servers stay closed even if it was the last."""
    key = api_keys.revoke(Registry(location).database, key_id)
    if as_json:
        print_json(to_builtins(key))
    else:
        print_line(f"Key {key.id} ({key.name}) is revoked.")


def list_usage(
    *,
    since: Day = None,
    until: Day = None,
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """List requests and tokens by day, key and model."""
    found = usage.listed(Registry(location).database, since=since, until=until)
    if as_json:
        print_json({"usage": to_builtins(found)})
        return
    rows = ((u.day, u.key, u.name, u.model, f"{u.requests:,}", f"{u.tokens:,}") for u in found)
    print_columns(("Day (UTC)", "Key", "Name", "Model", "Requests", "Tokens"), rows)


def list_audit(
    *,
    limit: Annotated[int, option(takes="N", help="Default: 100.")] = 100,
    before: Annotated[int | None, option(takes="ID", help="Go on from this entry.")] = None,
    action: Annotated[str | None, option(takes="NAME", help="Such as promote or refuse.")] = None,
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """List admin actions and refused requests, newest first."""
    database = Registry(location).database
    entries = audit_log.listed(database, limit=limit, before=before, action=action)
    if as_json:
        print_json({"entries": to_builtins(entries)})
        return
    rows = (
        (e.id, utc_time(e.time), e.actor, e.action, e.subject, json.dumps(e.detail))
        for e in entries
    )
    print_columns(("Id", "Time (UTC)", "By", "Action", "Subject", "Detail"), rows)


@samples_group.command("new-key")
def new_sample_key(file: Annotated[str, Argument(metavar="FILE")]) -> None:
    """Write a key for `serve --sample-key`. Keep it apart from the database and its backups."""
    samples.write_key(file)
    tell(f"Wrote {file}. Samples cannot be read without it.")


@samples_group.command("list")
def list_samples(*, location: RegistryLocation = None, as_json: AsJson = False) -> None:
    """Count each name's samples, after deleting those that have expired."""
    stock = samples.stock(Registry(location).database)
    if as_json:
        print_json({"samples": to_builtins(stock)})
        return
    rows = ((each.model, f"{each.samples:,}", utc_time(each.last_expires)) for each in stock)
    print_columns(("Name", "Samples", "All gone by (UTC)"), rows)


@samples_group.command("delete")
def delete_samples(*, location: RegistryLocation = None) -> None:
    """Delete every sample now."""
    print_line(f"Samples deleted: {samples.delete_all(Registry(location).database):,}")
