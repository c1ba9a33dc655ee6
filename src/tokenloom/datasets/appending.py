"""Appending: a corpus is built into shards with the next numbers, and the records are joined."""

from __future__ import annotations

import copy
import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from msgspec import structs

from tokenloom.datasets.assembling import claims
from tokenloom.datasets.build_job import BuildJob, NothingToBuildError, identity_of
from tokenloom.datasets.dataset import Dataset, open_dataset, require_made_by
from tokenloom.datasets.earlier import following
from tokenloom.datasets.files import store
from tokenloom.datasets.inputs import read_inputs, store_inputs
from tokenloom.datasets.manifest import (
    MANIFEST_FILE,
    Change,
    Counts,
    Input,
    Split,
    StoredFile,
    Tally,
)
from tokenloom.datasets.profiling import PROFILE_FILES, stored_profile
from tokenloom.datasets.revising import (
    Remains,
    conclude,
    log_blocks,
    require_unchanged,
    rewrite,
    tallied,
)
from tokenloom.datasets.separators import frame_for
from tokenloom.datasets.stored_documents import splits_of
from tokenloom.errors import InputError
from tokenloom.io import Location, Output, shown
from tokenloom.io.records import INPUTS_FILE, LOG_FILES
from tokenloom.io.spooling import SpooledDict
from tokenloom.io.work_folder import WorkFolder, work_folder
from tokenloom.pipeline import Corpus, Executor
from tokenloom.pipeline.steps import OPTIONS, flag_of, steps_for
from tokenloom.pipeline.steps.dedup import Deduplicate
from tokenloom.profiles.profile import encode_profile
from tokenloom.sealing import sealed
from tokenloom.tokenizer import Tokenizer

# Options that must agree with the dataset.
_FIXED = ("layout", "pack", "validation", "dropout", "separator")
# Other values of these give the same documents.
_ARRANGING = ("shard_tokens", "shuffle", "seed", "dedup", "similarity")
_UNKNOWN_SOURCE = "(unknown)"

_log = logging.getLogger("tokenloom")


def dataset_at(out: str | os.PathLike[str], overwrite: bool) -> Dataset:
    if overwrite:
        raise InputError(
            "append (--append) keeps the dataset, and overwrite (--overwrite) replaces it. "
            "Leave out one."
        )
    if not (Location(out) / MANIFEST_FILE).exists() and not Location(out).names():
        raise InputError(
            f"There is no dataset at {shown(out)} to append to. Check the path, or build the first "
            "corpus without append (--append)."
        )
    return open_dataset(out)


def inherited(data: Dataset, given: Mapping[str, Any]) -> dict[str, Any]:
    """`build`'s options, with the dataset's own for those that are None or empty."""
    manifest = data.manifest
    own = manifest.options | {"layout": manifest.layout, "pack": manifest.pack}
    # Two spellings may mean one separator, so its ids are compared instead.
    for name in (name for name in _FIXED[:-1] if given.get(name) is not None):
        if (given[name] or None) != (own.get(name) or None):
            raise _disagreement(data, f"{name}={own.get(name)!r:.80}", f"Leave out {_named(name)}")
    unset = (name for name in given if given[name] is None or given[name] == ())
    return {**given, **{name: own[name] for name in unset if name in own}}


def require_same_kind(corpus: Corpus, data: Dataset) -> None:
    if corpus.chat != (masked := data.manifest.masked):
        advice = "Read the corpus with" if masked else "Leave out"
        raise _disagreement(data, "chats" if masked else "text", f"{advice} chat=True (--chat)")


def cleaned_alike(corpus: Corpus, data: Dataset) -> Corpus:
    """With the dataset's deduplication. Other cleaning cannot be had back from its record."""
    own, given = data.manifest.options, corpus.recorded_steps()
    patterns = sealed(own.get("redact_patterns", {})).items()
    kinds = {*own.get("redact", ())} - {*given.get("redact", ())}
    kinds |= {name for name, _ in patterns - given.get("redact_patterns", {}).items()}
    if kinds:
        raise _disagreement(
            data,
            f"{', '.join(sorted(kinds))} redacted",
            "Redact the new corpus alike, with redact (--redact) and redact_patterns "
            "(--redact-pattern)",
        )
    if "decontaminate" in own.keys() - given.keys():
        remedy = f"Give its evaluation sets again, with {_named('decontaminate')}"
        raise _disagreement(data, "no passage of an evaluation set", remedy)
    dedup: dict[str, Any] = {name: own[name] for name in ("dedup", "similarity") if name in own}
    if dedup and not corpus.step(Deduplicate):
        corpus = copy.copy(corpus)
        corpus.steps += steps_for(dedup)
    # Those are seen to above, and allowing less only redacts more.
    settled = {*dedup, "redact", "redact_patterns", *{"redact_allow"} - given.keys()}
    unlike = {
        name.removesuffix("_sha256")
        for name in own.keys() - settled
        if own[name] != given.get(name)
    }
    if names := [name for name in OPTIONS if name in unlike]:
        _log.warning(
            "%s was cleaned with %s, and the new corpus is not cleaned alike.",
            shown(data.path),
            ", ".join(map(_named, names)),
        )
    if "dedup_lines" in own | given and (own | given).get("dedup") == "exact":
        _log.warning(
            "dedup_lines (--dedup-lines) takes other lines from a page in another corpus, so "
            'copies of stored pages may be added. Find those with dedup="near" (--dedup near).'
        )
    return corpus


def append(data: Dataset, job: BuildJob, tok: Tokenizer, executor: Executor) -> None:
    old = data.manifest
    require_made_by(data, tok)
    if job.chats.recorded().get("chat_template") != old.options.get("chat_template"):
        raise _disagreement(
            data, "another chat template", f"Give the same {_named('chat_template')}"
        )
    if frame_for(tok, job.separator, job.corpus) != old.separators:
        spelled = "".join(str(tok.id_to_token(id_)) for id_ in old.separators.after)
        ending = f"{spelled!r:.80} after each document"
        raise _disagreement(data, ending, f"Give the same {_named('separator')} and framing")
    job = replace(
        job,
        corpus=following(job.corpus, data, tok, job.chats),
        writing=replace(
            job.writing,
            first_shards=tuple(map(_next_number, old.splits)),
            first_source=max(len(old.source_names), 1),
        ),
    )
    # Work that was left for other options is given up, and never the dataset.
    output = Output(data.path, overwrite=True, claims=claims(old.layout))
    options = job.options() | identity_of(tok) | {"appended to": old.id}
    with work_folder(output, options, job.corpus.resume_key) as work:
        if work.published:
            return
        require_unchanged(data.path, data.id)
        # A run that was cut short may have joined them with the dataset's.
        for name in (*LOG_FILES, INPUTS_FILE):
            (work.output / name).unlink()
        try:
            added = Dataset(work.output.address, job.write(tok, executor, work, work.output))
        except NothingToBuildError:
            if not any("duplicate" in reason for reason in job.corpus.cleaned.dropped):
                raise
            added = None
        if added is None or _is_there(data, added):
            _log.warning("%s was given all of this before, and is unchanged.", shown(data.path))
        else:
            _join(data, added, work)
            work.publish(revises=True)


def _named(name: str) -> str:
    return f"{name} ({flag_of(name)})"


def _disagreement(data: Dataset, setting: str, remedy: str) -> InputError:
    return InputError(
        f"{shown(data.path)} was built with {setting}, and what is appended must agree. {remedy}, "
        "or build another dataset."
    )


def _next_number(split: Split) -> int:
    numbers = (shard.idx.name.partition(".")[0].partition("-")[2] for shard in split.shards)
    return max((int(number) + 1 for number in numbers if number.isdecimal()), default=0)


def _is_there(data: Dataset, added: Dataset) -> bool:
    """Whether the same bytes went in before, and were read in the same way."""
    old, new = data.manifest, added.manifest

    def reading(options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: v for name, v in options.items() if v and name not in (*_ARRANGING, *_FIXED)}

    known: SpooledDict[bool] = SpooledDict()
    for entry in read_inputs(Location(data.path), old):
        known[entry.sha256] = known[f"{entry.name} {entry.sha256}"] = True
    inputs = read_inputs(Location(added.path), new)
    appends = [change for change in old.history or () if change.operation == "append"]
    # Where options differed, only an append's own record tells which went with these files.
    digest = _digest(inputs)
    same = [change.options for change in appends if change.inputs == digest]
    every = (old.options, *(change.options for change in appends))
    is_alike = reading(new.options) in map(reading, same) or all(
        reading(options) == reading(new.options) for options in every
    )
    if is_alike and all(entry.sha256 in known for entry in inputs):
        return True
    # New records may well name the same images as old ones.
    for entry in () if {"dedup", "mixed"} & new.options.keys() else inputs:
        if entry.size and f"{entry.name} {entry.sha256}" in known:
            raise InputError(
                f"{entry.name} was read into {shown(data.path)} already, and its documents could "
                "be there twice. Name only the new files, or drop what repeats with "
                'dedup="exact" (--dedup exact).'
            )
    return False


def _digest(inputs: Iterable[Input]) -> str:
    digest = hashlib.sha256()
    for entry in inputs:
        digest.update(entry.sha256.encode())
    return digest.hexdigest()


def _join(data: Dataset, added: Dataset, work: WorkFolder) -> None:
    """Make the addition's side files and manifest those of the whole."""
    old, new, target = data.manifest, added.manifest, work.output
    logs = {file.name: file for file in new.logs if file.name != INPUTS_FILE}
    splits = []
    for n, (ours, theirs) in enumerate(zip(old.splits, new.splits, strict=True)):
        shards = ours.shards + theirs.shards
        if old.layout == "flat" and len(shards) > 1:
            both = [Remains(splits_of(each)[n], 0) for each in (data, added)]
            written = rewrite(both, work.folder, target)
            assert written
            shards, logs[written[1].name] = written[:1], written[1]
        profile: StoredFile | None = None
        if ours.profile:
            whole = stored_profile(Location(data.path), old, ours) + stored_profile(
                target, new, theirs
            )
            profile = store(target, PROFILE_FILES[n], [encode_profile(whole)])
        else:
            (target / PROFILE_FILES[n]).unlink()
        counts = zip(structs.astuple(ours.counts), structs.astuple(theirs.counts), strict=True)
        sources = ours.sources or (Tally(ours.counts.documents, ours.counts.tokens),)
        sources += theirs.sources[len(sources) :]
        languages = tallied(ours.languages, theirs.languages, 1)
        splits.append(Split(Counts(*map(sum, counts)), shards, sources, languages, profile))
    for name in LOG_FILES:
        if old.log(name) or name in logs:
            logs[name] = store(target, name, chain(log_blocks(data, name), log_blocks(added, name)))
    inputs = read_inputs(Location(data.path), old), read_inputs(target, new)
    digest, read = _digest(inputs[1]), store_inputs(target, _one_after_another(*inputs))
    change = Change(
        "append",
        old.id,
        sum(split.counts.documents for split in new.splits),
        sum(split.counts.tokens for split in new.splits),
        options=new.options,
        cleaning=new.cleaning,
        mix=new.mix or (),
        inputs=digest,
    )
    conclude(
        target,
        old,
        change,
        splits,
        [*read.files, *logs.values()],
        version=max(old.version, new.version),
        cleaning=_summed(old.cleaning, new.cleaning),
        source_names=(old.source_names or (_UNKNOWN_SOURCE,)) + new.source_names,
        inputs=read.first,
        all_inputs=read.summary,
    )


def _one_after_another(old: Iterable[Input], new: Iterable[Input]) -> Iterator[Input]:
    """Ranges are checked by name, so a file's earlier content must give its name up."""
    names: SpooledDict[bool] = SpooledDict()
    for entry in old:
        names[entry.name] = False
    for entry in new:
        names[entry.name] = True
    for entry in old:
        name, version = entry.name, 0
        while names.get(entry.name) and name in names:
            version += 1
            name = f"{entry.name} (version {version})"
        yield structs.replace(entry, name=name)
    yield from new


def _summed(ours: Any, theirs: Any) -> Any:
    """Counts, in dictionaries of any depth."""
    if ours is None or theirs is None:
        return ours if theirs is None else theirs
    if isinstance(ours, dict):
        return {key: _summed(ours.get(key), theirs.get(key)) for key in sorted({*ours, *theirs})}
    return ours + theirs
