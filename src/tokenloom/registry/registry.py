"""`Registry`: immutable versions of tokenizers, aliases that move, and what was made from what."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tokenloom.arguments import whole_number
from tokenloom.errors import InputError
from tokenloom.registry import aliases, audit_log, lineage, versions
from tokenloom.registry.database import Database
from tokenloom.registry.locations import (
    LATEST,
    check_alias,
    check_name,
    default_location,
    parse_reference,
)
from tokenloom.registry.records import (
    Artifact,
    BreakingError,
    ConflictError,
    Lineage,
    Move,
    Promotion,
    Version,
)
from tokenloom.tokenizer import Tokenizer, require_tokenizer

if TYPE_CHECKING:
    from tokenloom.audit.diff.results import Diff
    from tokenloom.datasets import Dataset
    from tokenloom.pipeline import CorpusLike


class Registry:
    """A SQLite file or a PostgreSQL URL. Threads, processes and hosts may share one.

    The default is $TOKENLOOM_REGISTRY, or else ~/.local/share/tokenloom/registry.db. A reference
    is "name@3", "name@alias" or "name@latest".
    """

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        self.database = Database(default_location() if location is None else location)

    def publish(
        self, name: str, tok: Tokenizer, *, note: str = "", actor: str | None = None
    ) -> Version:
        """Store the name's next version. Content that the name already has keeps its number."""
        check_name(name)
        _check_words(note, actor)
        require_tokenizer("tok", tok)
        content = versions.pack(tok)
        with self.database.write() as connection:
            lineage.add_tokenizer(connection, content.fingerprint, tok.history)
            return versions.add(connection, name, content, actor, note)

    def resolve(self, reference: str) -> Version:
        """The version that a reference means now."""
        with self.database.read() as connection:
            return versions.resolve(connection, reference)

    def load(self, reference: str) -> Tokenizer:
        """The tokenizer, checked against its digest and its fingerprint."""
        with self.database.read() as connection:
            version = versions.resolve(connection, reference)
            content = versions.content_of(connection, version)
        return versions.unpack(content, f"{version.reference} in {self.database.place}")

    def versions(self, name: str | None = None) -> list[Version]:
        """Those of one name or of all, oldest first."""
        if name is not None:
            self._require(name)
        with self.database.read() as connection:
            return versions.listed(connection, name)

    def aliases(self) -> dict[str, int]:
        """Where every alias points at one moment, as in {"chat@latest": 4, "chat@prod": 3}."""
        with self.database.read() as connection:
            found = versions.pointers(connection)
        return {f"{name}@{alias}": number for (name, alias), number in sorted(found.items())}

    def history(self, name: str, *, alias: str | None = None) -> list[Move]:
        """Every promotion and rollback, oldest first."""
        self._require(name, alias)
        with self.database.read() as connection:
            return aliases.history(connection, name, alias)

    def promote(
        self,
        reference: str,
        alias: str,
        *,
        allow_breaking: bool = False,
        replay: CorpusLike | None = None,
        expect: int | None = None,
        note: str = "",
        actor: str | None = None,
    ) -> Promotion:
        """Point `alias` at a version, if `diff` finds that it does not break the one there now.

        `replay` is a corpus of past prompts for `diff`. With `expect`, the alias moves only from
        that version.
        """
        check_alias(alias)
        _check_words(note, actor)
        version = self.resolve(reference)
        name, number = version.name, version.number
        while True:
            with self.database.read() as connection:
                current = aliases.current(connection, name, alias)
            _check_expected(f"{name}@{alias}", current, expect)
            if current == number:
                return Promotion(version, alias, current, None)
            # Loaded for a new alias too, so that none comes to point at a damaged version.
            new, found = self.load(version.reference), None
            if current is not None:
                found = self._compared(f"{name}@{current}", new, replay, allow_breaking)
                if found and found.verdict == "breaking" and not allow_breaking:
                    raise _breaking(f"{name}@{alias}", current, number, found)
            with self.database.write() as connection:
                # The comparison ran without the lock, and holds only if the alias stayed put.
                if aliases.current(connection, name, alias) == current:
                    aliases.move(
                        connection,
                        name,
                        alias,
                        number,
                        verdict=found.verdict if found else None,
                        actor=actor,
                        note=note,
                    )
                    return Promotion(version, alias, current, found)
            if found and found.corpus:
                # Prompts from a pipe cannot be read again.
                raise ConflictError(f"{name}@{alias} moved during the replay. Promote again.")

    def rollback(
        self,
        reference: str,
        *,
        expect: int | None = None,
        note: str = "",
        actor: str | None = None,
    ) -> Move:
        """Undo the last promotion of "name@alias" that still stands. No gate applies."""
        name, alias = parse_reference(reference)
        if isinstance(alias, int) or alias == LATEST:
            raise InputError(f"{reference} does not move. Name an alias, as in {name}@prod.")
        _check_words(note, actor)
        self.resolve(reference)
        with self.database.write() as connection:
            *earlier, current = aliases.standing(connection, name, alias)
            _check_expected(reference, current, expect)
            if not earlier:
                raise InputError(
                    f"{reference} has nothing to go back to: it began at version {current}. "
                    "Promote the version that you want."
                )
            return aliases.move(
                connection, name, alias, earlier[-1], action="rollback", actor=actor, note=note
            )

    def record_dataset(
        self, dataset: Dataset | str | os.PathLike[str], *, actor: str | None = None
    ) -> Artifact:
        """Link a dataset to the corpus and the tokenizer that its manifest names."""
        _check_words("", actor)
        data = _as_dataset(dataset)
        with self.database.write() as connection:
            node = lineage.add_dataset(connection, data)
            audit_log.record(connection, "record", f"dataset {data.id}", actor=actor)
        return Artifact(*node, (lineage.place_of(data.path),))

    def record_checkpoint(
        self,
        checkpoint: str | os.PathLike[str],
        *,
        tokenizer: str | None = None,
        datasets: Sequence[Dataset | str | os.PathLike[str]] = (),
        actor: str | None = None,
    ) -> Artifact:
        """Link a model's path or name to a version, and to the datasets that it was trained on.

        A dataset whose ids mean something else to that version is refused.
        """
        _check_words("", actor)
        if not isinstance(checkpoint, str | os.PathLike) or not os.fspath(checkpoint):
            raise InputError(f"checkpoint is {checkpoint!r:.80}. Give its path or a name.")
        if not isinstance(datasets, list | tuple) or not (tokenizer or datasets):
            raise InputError("Give the checkpoint's tokenizer, a list of its datasets, or both.")
        opened = list(map(_as_dataset, datasets))
        version = None if tokenizer is None else self.resolve(tokenizer)
        fingerprint = version.fingerprint if version else opened[0].fingerprint
        maker: lineage.Node = ("tokenizer", fingerprint)
        node: lineage.Node = ("checkpoint", lineage.place_of(checkpoint))
        with self.database.write() as connection:
            lineage.require_same_ids(connection, maker, opened)
            for data in opened:
                lineage.link(connection, lineage.add_dataset(connection, data), "trained on", node)
            reference = version.reference if version else ""
            lineage.link(connection, maker, "recorded against", node, reference)
            audit_log.record(connection, "record", f"checkpoint {node[1]}", actor=actor)
        return Artifact(*node, ())

    def lineage(self, subject: str | os.PathLike[str]) -> Lineage:
        """What a version, corpus, dataset or checkpoint was made from, and what it led to."""
        return lineage.trace(self.database, subject)

    def audit_retention(self) -> int | None:
        """For how many days the audit log keeps an entry. None, the default, means for good."""
        with self.database.read() as connection:
            return audit_log.retention(connection)

    def set_audit_retention(self, days: int | None, *, actor: str | None = None) -> int:
        """Delete audit entries older than `days`, now and from now on. Returns how many went now.

        None keeps entries for good. The period is stored in the registry, for all who use it.
        """
        _check_words("", actor)
        return audit_log.set_retention(self.database, days, actor=actor)

    def _compared(
        self, current: str, new: Tokenizer, replay: CorpusLike | None, allow_breaking: bool
    ) -> Diff | None:
        """None for a damaged version, which an alias must be able to leave."""
        from tokenloom.audit.diff import diff

        try:
            old = self.load(current)
        except InputError as error:
            if allow_breaking:
                return None
            raise InputError(
                f"{error} To replace it without a comparison, pass allow_breaking "
                "(--allow-breaking)."
            ) from None
        return diff(old, new, replay)

    def _require(self, name: str, alias: str | None = None) -> None:
        check_name(name)
        self.resolve(f"{name}@{alias or LATEST}")

    def __repr__(self) -> str:
        return f"<Registry at {self.database.place}>"


def _as_dataset(dataset: Dataset | str | os.PathLike[str]) -> Dataset:
    from tokenloom.datasets import Dataset, open_dataset

    if not isinstance(dataset, Dataset | str | os.PathLike):
        raise InputError(f"{dataset!r:.80} is not a dataset. Give one, or its folder.")
    return dataset if isinstance(dataset, Dataset) else open_dataset(dataset)


def _check_words(note: str, actor: str | None) -> None:
    if not isinstance(note, str) or not isinstance(actor, str | None):
        raise InputError(f"note is {note!r:.80} and actor is {actor!r:.80}. Give strings.")


def _check_expected(reference: str, current: int | None, expect: int | None) -> None:
    if expect is not None and whole_number("expect", expect, 1) != current:
        where = "is not set" if current is None else f"is at version {current}"
        raise ConflictError(
            f"{reference} {where}, and version {expect} was expected, so it was not moved. "
            "Look at its history first."
        )


def _breaking(reference: str, current: int, number: int, found: Diff) -> BreakingError:
    error = BreakingError(
        f"{reference} stays at version {current}, since version {number} is a breaking change. "
        f"{found.changes[0].summary} If its models are ready for that, pass allow_breaking=True "
        "(--allow-breaking)."
    )
    error.diff = found
    return error
