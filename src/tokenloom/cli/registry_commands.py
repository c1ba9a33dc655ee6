"""The commands under `tokenloom registry`: versions, aliases and lineage."""

import re
from typing import Annotated

import typer
from msgspec import to_builtins
from typer import Argument

from tokenloom.audit.diff.results import Diff
from tokenloom.cli import access_commands, rollout_commands
from tokenloom.cli.corpus_options import CorpusOptions, tell_cleaning
from tokenloom.cli.help import Commands
from tokenloom.cli.options import AsJson, RegistryLocation, TokenizerOptions, option, with_groups
from tokenloom.cli.terminal import print_columns, print_json, print_line, printable, tell, utc_time
from tokenloom.errors import InputError
from tokenloom.registry import samples
from tokenloom.registry.records import Artifact, BreakingError, Link, Version
from tokenloom.registry.registry import Registry

Name = Annotated[str, Argument(metavar="NAME")]
Note = Annotated[str, option(takes="TEXT", help="Why, for the history.")]
Expect = Annotated[int | None, option(takes="N", help="Move the alias only from this version.")]


def publish(
    name: Name,
    *,
    loader: TokenizerOptions,
    note: Note = "",
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Store a tokenizer as the next version of NAME."""
    version = Registry(location).publish(name, loader.load(location), note=note)
    if as_json:
        print_json(_version_json(version))
    else:
        print_line(version.reference)


def list_versions(
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None,
    *,
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """List versions and their aliases."""
    registry = Registry(location)
    pointing: dict[str, list[str]] = {}
    for reference, number in registry.aliases().items():
        owner, _, alias = reference.partition("@")
        pointing.setdefault(f"{owner}@{number}", []).append(alias)
    found = [(each, pointing.get(each.reference, [])) for each in registry.versions(name)]
    if as_json:
        print_json(
            {"versions": [_version_json(each) | {"aliases": named} for each, named in found]}
        )
        return
    rows = (
        (
            v.reference,
            ", ".join(named),
            f"{v.vocab_size:,}",
            v.fingerprint[:12],
            utc_time(v.time),
            v.actor,
            v.note,
        )
        for v, named in found
    )
    print_columns(("Version", "Aliases", "Ids", "Fingerprint", "Time (UTC)", "By", "Note"), rows)


def promote(
    reference: Annotated[str, Argument(metavar="NAME@VERSION")],
    alias: Annotated[str, Argument(metavar="ALIAS", help="Such as prod.")],
    *,
    source: CorpusOptions,
    allow_breaking: Annotated[
        bool, option("--allow-breaking", help="Promote even if the change is breaking.")
    ] = False,
    replay_samples: Annotated[
        str | None, option(takes="KEY_FILE", help="Replay the service's samples, not a corpus.")
    ] = None,
    expect: Expect = None,
    note: Note = "",
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Point an alias at a version, unless that breaks the one there now.

    CORPUS is optional and holds past prompts to replay first.
    """
    if not source.corpus and any(vars(source).values()):
        raise InputError("The options for reading need a corpus. Name it after the alias.")
    registry, corpus = Registry(location), source.open() if source.corpus else None
    if replay_samples is not None:
        if corpus is not None:
            raise InputError("There are two things to replay. Give a corpus or --replay-samples.")
        key, name = samples.read_key(replay_samples), registry.resolve(reference).name
        corpus = samples.past_prompts(registry.database, key, name)
    try:
        done = registry.promote(
            reference, alias, allow_breaking=allow_breaking, replay=corpus, expect=expect, note=note
        )
    except BreakingError as error:
        if as_json:
            print_json({"refused": str(error), "diff": error.diff.to_dict()})
        else:
            tell("\n".join(_findings(error.diff)))
        raise
    if corpus is not None and done.diff:
        tell_cleaning(corpus)
    elif corpus is not None:
        tell("No other version was compared, so nothing was replayed.")
    if as_json:
        facts = {"version": _version_json(done.version), "alias": alias, "previous": done.previous}
        print_json(facts | {"diff": done.diff and done.diff.to_dict()})
        return
    for line in _findings(done.diff) if done.diff else ():
        print_line(line)
    _print_move(done.version.name, alias, done.version.number, done.previous)


def rollback(
    reference: Annotated[str, Argument(metavar="NAME@ALIAS")],
    *,
    expect: Expect = None,
    note: Note = "",
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Undo an alias's last promotion. Run it again to go further back."""
    move = Registry(location).rollback(reference, expect=expect, note=note)
    if as_json:
        print_json(to_builtins(move))
    else:
        _print_move(move.name, move.alias, move.version, move.previous)


def history(
    reference: Annotated[str, Argument(metavar="NAME[@ALIAS]")],
    *,
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """List promotions and rollbacks, oldest first."""
    name, _, alias = reference.partition("@")
    moves = Registry(location).history(name, alias=alias or None)
    if as_json:
        print_json({"moves": to_builtins(moves)})
        return
    rows = (
        (utc_time(m.time), m.alias, m.action, m.previous, m.version, m.verdict, m.actor, m.note)
        for m in moves
    )
    print_columns(("Time (UTC)", "Alias", "Action", "From", "To", "Verdict", "By", "Note"), rows)


def record(
    *,
    datasets: Annotated[
        list[str] | None,
        option("--dataset", takes="FOLDER", help="One that `build` wrote. Repeat for more."),
    ] = None,
    checkpoint: Annotated[
        str | None, option(takes="PATH|NAME", help="A model trained on those datasets.")
    ] = None,
    tokenizer: Annotated[
        str | None,
        option(
            "-t",
            "--tokenizer",
            takes="NAME@VERSION",
            help="The checkpoint's. Default: that of its datasets.",
        ),
    ] = None,
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Add datasets or a checkpoint to the lineage."""
    registry = Registry(location)
    if checkpoint is not None:
        made = [
            registry.record_checkpoint(checkpoint, tokenizer=tokenizer, datasets=datasets or ())
        ]
    elif datasets and tokenizer is None:
        made = list(map(registry.record_dataset, datasets))
    else:
        raise InputError("Give --dataset, or --checkpoint with -t, --dataset or both.")
    if as_json:
        print_json({"recorded": to_builtins(made)})
    else:
        print_line("\n".join(f"Recorded {_described(each)}" for each in made))


def lineage(
    subject: Annotated[
        str,
        Argument(
            metavar="SUBJECT",
            help="A name or NAME@VERSION; a corpus, tokenizer, dataset or checkpoint; or an id.",
        ),
    ],
    *,
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Say what something was made from, and what was made from it."""
    found = Registry(location).lineage(subject)
    if as_json:
        print_json(to_builtins(found))
        return
    print_line("\n".join(map(_described, found.subjects)))
    for title, links in (("Made from", found.upstream), ("Led to", found.downstream)):
        print_line(f"\n{title}:" + " nothing that is recorded" * (not links))
        for link in links:
            print_line(f"  {_sentence(link)}")


def audit_retention(
    days: Annotated[
        str | None,
        Argument(metavar="[DAYS|forever]", help="Older entries are deleted at once, for good."),
    ] = None,
    *,
    location: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Show or set how long the audit log keeps its entries."""
    registry, deleted = Registry(location), 0
    if days is not None:
        if not re.fullmatch(r"[0-9]{1,9}|forever", days):
            raise InputError(f"The period is {days!r:.80}. Give a number of days, or forever.")
        deleted = registry.set_audit_retention(None if days == "forever" else int(days))
    kept = registry.audit_retention()
    if as_json:
        print_json({"days": kept, "deleted": deleted})
        return
    period = "forever" if kept is None else f"for {kept:,} day{'s' * (kept > 1)}"
    print_line(f"The audit log of {registry.database.place} keeps entries {period}.")
    if days is not None:
        print_line(f"Entries deleted: {deleted:,}")


def _version_json(version: Version) -> dict[str, object]:
    return {**to_builtins(version), "reference": version.reference}


def _print_move(name: str, alias: str, number: int, previous: int | None) -> None:
    was = "" if previous is None else " already" if previous == number else f" (was {previous})"
    print_line(f"{name}@{alias} is version {number}{was}.")


def _findings(found: Diff) -> list[str]:
    lines = [f"Verdict: {found.verdict}", *(f"  {change.summary}" for change in found.changes)]
    if found.corpus:
        total = found.corpus.total
        lines.append(
            f"Replayed {total.prompts:,} prompts: {total.changed:,} change, and "
            f"{total.old_tokens:,} tokens become {total.new_tokens:,}."
        )
    return list(map(printable, lines))


def _described(artifact: Artifact) -> str:
    if artifact.kind == "checkpoint":
        return printable(f"checkpoint {artifact.id}")
    shown = ", ".join(artifact.labels[:3]) + ", ..." * (len(artifact.labels) > 3)
    return printable(f"{artifact.kind} {artifact.id:.12}" + f" ({shown})" * bool(shown))


def _sentence(link: Link) -> str:
    against = f", as {link.version}" if link.version else ""
    return f"{_described(link.product)} was {link.relation} {_described(link.source)}{against}"


group = typer.Typer(
    cls=Commands, no_args_is_help=True, help="Keep versions of tokenizers, and promote them."
)
group.command("list")(list_versions)
for command in (publish, promote, rollback, history, record, lineage):
    group.command()(with_groups(command))
group.command("usage")(access_commands.list_usage)
group.command("audit")(access_commands.list_audit)
group.command()(audit_retention)
group.add_typer(access_commands.keys_group, name="keys")
group.add_typer(access_commands.samples_group, name="samples")
group.add_typer(rollout_commands.group, name="rollout")
