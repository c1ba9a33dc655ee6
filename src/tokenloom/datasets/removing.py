"""`remove`: a dataset without some of its documents, and without any record of them."""

from __future__ import annotations

import logging
import os
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Any, SupportsIndex

import msgspec
import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from tokenloom.datasets.assembling import claims
from tokenloom.datasets.dataset import VALIDATION_SUFFIX, Dataset, open_dataset, require_made_by
from tokenloom.datasets.files import store
from tokenloom.datasets.finding import Hit
from tokenloom.datasets.inputs import read_inputs, store_inputs
from tokenloom.datasets.manifest import Change, Input, Manifest, Shard, Split, StoredFile
from tokenloom.datasets.profiling import PROFILE_FILES, stored_profile
from tokenloom.datasets.revising import (
    EARLIER_VERSION,
    Remains,
    conclude,
    log_blocks,
    require_unchanged,
    rewrite,
    tallied,
)
from tokenloom.datasets.selecting import Numbers, Selection
from tokenloom.datasets.shard_cache import forget
from tokenloom.datasets.sharding import Tallies
from tokenloom.datasets.stored_documents import IDS_AT_ONCE, documents_in, splits_of
from tokenloom.errors import InputError
from tokenloom.io import Location, Output, shown
from tokenloom.io.records import DROPPED_FILE, SKIPPED_FILE
from tokenloom.io.work_folder import WorkFolder, key_of, work_folder
from tokenloom.pipeline.executor import Executor, Progress, open_executor
from tokenloom.profiles.counts import Accumulator, Counts
from tokenloom.profiles.profile import Profile, encode_profile
from tokenloom.profiles.scripts import token_scripts
from tokenloom.tokenizer import Tokenizer, require_tokenizer

_Name = str | os.PathLike[str]
# Sources go by their numbers in the shards that stay as they are, so an empty one keeps its place.
REMOVED_SOURCE = "(removed)"

_log = logging.getLogger("tokenloom")


def remove(
    data: Dataset | _Name,
    documents: SupportsIndex | Hit | Iterable[SupportsIndex | Hit] | None = None,
    out: _Name | None = None,
    *,
    record_id: str | int | Iterable[str | int] | None = None,
    source: _Name | Iterable[_Name] | None = None,
    text: str | bytes | Iterable[str | bytes] | None = None,
    tokenizer: Tokenizer | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Dataset:
    """Write `data` to `out` without some documents. Only the shards that held them are rewritten.

    `documents` are numbers, or the hits of `find`. `record_id`, `source` (a corpus argument, file
    or folder) and `text` select more, in both splits, and each must match. With `overwrite`, `out`
    may be the dataset itself. `tokenizer` is needed for `text`, and keeps all counts exact.
    """
    if out is None:
        raise InputError(
            "Say where to write: a new out, or the dataset itself with overwrite=True."
        )
    selection = Selection.of(documents=documents, record_id=record_id, source=source, text=text)
    given = data if isinstance(data, Dataset) else open_dataset(data)
    is_held_out = given.id.endswith(VALIDATION_SUFFIX)
    data = open_dataset(given.path)
    if tokenizer is not None:
        require_tokenizer("tokenizer", tokenizer)
        require_made_by(data, tokenizer)
    output = Output(out, overwrite=overwrite, claims=claims(data.manifest.layout))
    in_place = output.folder.address == Location(data.path).resolved().address
    if in_place and not overwrite:
        raise InputError(
            f"{shown(out)} is the dataset itself. To change it in place, which cannot be undone, "
            "pass overwrite=True (--overwrite). Or choose another folder."
        )
    # In place, a run that is repeated after a kill may meet its own result, and must know it.
    job = {"command": "remove", "selection": key_of(selection, is_held_out)}
    with (
        open_executor(threads, scheduler) as executor,
        work_folder(output, job, "in place" if in_place else f"from {data.id}") as work,
    ):
        if work.published:
            _log.warning("Completed the same removal, which an earlier run had begun.")
        else:
            require_unchanged(data.path, given.id.removesuffix(VALIDATION_SUFFIX))
            if executor.cluster:
                executor.cluster.require_shared(work.folder)
            running = {"scheduler": scheduler, "threads": threads, "progress": progress}
            numbers = selection.numbers(data, is_held_out, tokenizer, **running)
            by = tuple(kind for kind, asked in vars(selection).items() if asked)
            manifest = _write(data, numbers, by, tokenizer, executor, work, progress)
            written = set(work.output.names())
            rest = [] if in_place else [f.name for f in manifest.files if f.name not in written]
            list(executor.map(partial(_carry, Location(data.path), work.output), rest))
            work.publish(revises=in_place)
            # The removed documents are in the cache too, if the shards were fetched or unpacked.
            for file in {*data.manifest.files} - {*manifest.files} if in_place else ():
                forget(file)
    return open_dataset(out)


def _carry(folder: Location, target: Location, name: str) -> None:
    (folder / name).copy_to(target / name)


@dataclass
class _Loss:
    """What the removed documents of a shard, or of a split, added to its records."""

    counts: Counts = field(default_factory=Counts)
    tallies: Tallies = field(default_factory=Tallies)
    empty_documents: int = 0
    text_bytes: int = 0
    # Those of which the shard holds no other document, and whether each was one document.
    files: dict[str, bool] = field(default_factory=dict)
    place_keys: array[int] = field(default_factory=lambda: array("Q"))

    def add(self, other: _Loss) -> None:
        self.counts += other.counts
        self.tallies.update(other.tallies)
        self.empty_documents += other.empty_documents
        self.text_bytes += other.text_bytes
        self.files |= other.files
        self.place_keys += other.place_keys


def _write(
    data: Dataset,
    numbers: list[Numbers],
    by: tuple[str, ...],
    tok: Tokenizer | None,
    executor: Executor,
    work: WorkFolder,
    progress: Progress | None,
) -> Manifest:
    old, target, splits = data.manifest, work.output, splits_of(data)
    if all(len(own) == len(split) for own, split in zip(numbers, splits, strict=True)):
        raise InputError(
            f"That is every document of {shown(data.path)}. Delete the folder instead."
        )
    # A removal is too short to resume.
    target.remove_tree()
    tasks = [
        (n, Remains(split, shard, own[slice(*np.searchsorted(own, [held.start, held.stop]))]))
        for n, (split, own) in enumerate(zip(splits, numbers, strict=True))
        for shard in range(len(split.manifest.shards))
        for held in [split.reader.extent(shard)[0]]
    ]
    tasks = [(n, remains) for n, remains in tasks if len(remains.removed)]
    shards: list[list[Shard | None]] = [list(split.shards) for split in old.splits]
    losses, logs = [_Loss() for _ in splits], []
    run = partial(_rewritten, tok, work.folder, target)
    with closing(executor.map(run, [remains for _, remains in tasks])) as results:
        for done, ((n, remains), (written, loss)) in enumerate(zip(tasks, results, strict=True), 1):
            shards[n][remains.shard] = written and written[0]
            logs += [written[1]] if written else []
            losses[n].add(loss)
            if progress:
                progress("writing", done, len(tasks))
    new = [
        _smaller(data, n, tuple(filter(None, shards[n])), losses[n], tok is not None, target)
        for n in range(len(splits))
    ]

    names, emptied = list(old.source_names), set()
    for n, name in enumerate(old.source_names):
        has_lost = any(loss.tallies.source_tokens[n] for loss in losses)
        if has_lost and not any(split.sources[n].tokens for split in new):
            names[n] = REMOVED_SOURCE
            emptied.add(name)
    gone = _files_gone(splits, numbers, losses) | emptied - {*names}

    @lru_cache(4096)
    def is_gone(file: str) -> bool:
        # An emptied source may have files that gave no document. An input may have a folder more.
        is_shared = (_lies_in(name, names) for name in (file, file.partition("/")[2]))
        return file in gone or (_lies_in(file, emptied) and not any(is_shared))

    keys = np.unique(np.concatenate([np.asarray(loss.place_keys) for loss in losses]))
    logs += _log_without(data, target, DROPPED_FILE, partial(_tells_of, is_gone, keys))
    counts = new[0].counts

    def is_skip_of_gone(row: dict[str, Any]) -> bool:
        nonlocal counts
        if is_gone(row["source"]):
            kind = "skipped_records" if "line" in row else "skipped_files"
            counts = replace(counts, **{kind: getattr(counts, kind) - 1})
        return is_gone(row["source"])

    logs += _log_without(data, target, SKIPPED_FILE, is_skip_of_gone)
    new[0] = replace(new[0], counts=counts)
    inputs = _inputs_without(read_inputs(Location(data.path), old), gone)
    read = store_inputs(target, (entry for entry in inputs if not is_gone(entry.name)))
    change = Change(
        "remove",
        old.id,
        sum(a.counts.documents - b.counts.documents for a, b in zip(old.splits, new, strict=True)),
        sum(a.counts.tokens - b.counts.tokens for a, b in zip(old.splits, new, strict=True)),
        by=by,
    )
    fields: dict[str, Any] = {"inputs": read.first, "all_inputs": read.summary}
    return conclude(
        target, old, change, new, [*read.files, *logs], source_names=(*names,), **fields
    )


def _rewritten(
    tok: Tokenizer | None, scratch: Location, target: Location, remains: Remains
) -> tuple[tuple[Shard, StoredFile] | None, _Loss]:
    """A document counts where it begins."""
    data, manifest, loss = remains.data, remains.data.manifest, _Loss()
    held, removed = data.reader.extent(remains.shard)[0], set(remains.removed.tolist())
    blank = np.zeros(manifest.tokenizer.vocab_size, np.uint8)
    accumulator = Accumulator(token_scripts(tok) if tok else blank)
    frame = len(manifest.separators.before + manifest.separators.after)
    sources, langs, lengths, kept_files = [], [], [], set()
    waiting: list[Any] = []
    waiting_ids = 0

    def count_waiting() -> None:
        if waiting:
            accumulator.add(np.concatenate(waiting), np.cumsum([0, *map(len, waiting)]))
        waiting.clear()

    for document in documents_in(data, held[manifest.shards[remains.shard].continues :]):
        first = document.pieces[0]
        (id_, lang, _, source), (file, line) = first.origin, first.place
        if first.number not in removed:
            kept_files.add(file)
            continue
        if document.tokens > IDS_AT_ONCE:
            accumulator.add_long(document.blocks())
        else:
            waiting.append(document.ids())
            if (waiting_ids := waiting_ids + document.tokens) > IDS_AT_ONCE:
                count_waiting()
                waiting_ids = 0
        sources.append(source)
        langs.append(lang)
        lengths.append(document.tokens)
        loss.empty_documents += document.tokens == frame
        if tok:
            texts = (tok.decode_bytes(ids, skip_special_tokens=True) for ids in document.blocks())
            loss.text_bytes += sum(map(len, texts))
        loss.files[file] = line is None
        loss.place_keys.append(_place_key(file, line, id_))
    count_waiting()
    loss.counts = accumulator.counts()
    loss.tallies.add(sources, langs, np.array(lengths, np.int64), False)
    loss.files = {file: whole for file, whole in loss.files.items() if file not in kept_files}
    return rewrite([remains], scratch, target), loss


def _smaller(
    data: Dataset,
    n: int,
    shards: tuple[Shard, ...],
    loss: _Loss,
    is_decoded: bool,
    target: Location,
) -> Split:
    """Split `n` of the dataset, once it has these shards."""
    manifest = data.manifest
    old = manifest.splits[n]
    if shards == old.shards:
        return old
    documents, tokens = sum(s.documents for s in shards), sum(s.tokens for s in shards)
    # No document's size is stored, and neither a chat's ids nor a medium's decode to it.
    text_bytes = old.counts.text_bytes * tokens // old.counts.tokens
    if is_decoded and tokens and not (manifest.masked or manifest.options.get("mixed")):
        text_bytes = max(0, old.counts.text_bytes - loss.text_bytes)
    empty = min(max(0, old.counts.empty_documents - loss.empty_documents), documents)
    counts = replace(
        old.counts, documents=documents, tokens=tokens, text_bytes=text_bytes, empty_documents=empty
    )
    profile = None
    if old.profile:
        whole = stored_profile(Location(data.path), manifest, old)
        left = whole.counts - replace(loss.counts, scripts={})
        scripts = whole.counts.scripts
        if sum(scripts.values()) < whole.documents:
            scripts = {}
        elif is_decoded:
            scripts = (whole.counts - loss.counts).scripts
        elif len(scripts) == 1 or not documents:
            scripts = dict.fromkeys(scripts if documents else (), documents)
        else:
            scripts = {}
            _log.warning(
                "%s loses its counts by script, which `drift` then does not compare. To keep "
                "them, name the tokenizer when you remove, with tokenizer= (-t).",
                PROFILE_FILES[n],
            )
        content = encode_profile(Profile(whole.fingerprint, replace(left, scripts=scripts)))
        profile = store(target, PROFILE_FILES[n], [content])
    sources, languages = loss.tallies.recorded(len(old.sources))
    return Split(
        counts,
        shards,
        tuple(tallied(dict(enumerate(old.sources)), dict(enumerate(sources)), -1).values()),
        {name: t for name, t in tallied(old.languages, languages, -1).items() if t.tokens},
        profile,
    )


def _files_gone(splits: list[Dataset], numbers: list[Numbers], losses: list[_Loss]) -> set[str]:
    """Those of which no document is left."""
    lost = {file: whole for loss in losses for file, whole in loss.files.items() if file}
    unsure = {file for file, whole in lost.items() if not whole}
    for data, own in zip(splits, numbers, strict=True):
        removed = iter(own)
        upcoming = next(removed, None)
        for entry in data.reader.entries(0) if unsure else ():
            if entry.number == upcoming:
                upcoming = next(removed, None)
            elif entry.place[0] in unsure:
                unsure.remove(entry.place[0])
                del lost[entry.place[0]]
    return set(lost)


def _lies_in(file: str, sources: Iterable[str]) -> bool:
    """Whether any of these files, folders or globs may have led to it."""
    path = os.path.normpath(file) + "/"
    return any(
        name == "." or path.startswith(f"{name}/") or fnmatchcase(path, f"{name}/*")
        for name in (os.path.normpath(source.replace("**/", "*")) for source in sources)
    )


def _place_key(file: str, line: int | None, id_: str | None) -> int:
    return xxh3_64_intdigest(msgspec.json.encode((file, line, id_)))


def _tells_of(is_gone: Callable[[str], bool], keys: Any, row: dict[str, Any]) -> bool:
    """Whether it names a removed document. Its duplicate's row would tell of it just as well."""
    for place in filter(None, (row["document"], row.get("survivor"))):
        wanted = [_place_key(place["file"], place.get("line"), place.get("id"))]
        # A dataset from 0.1.0 knows its documents only by their ids.
        wanted += [_place_key("", None, place["id"])] if "id" in place else []
        near = keys.take(np.searchsorted(keys, np.array(wanted, np.uint64)), mode="clip")
        if is_gone(place["file"]) or not set(wanted).isdisjoint(near.tolist()):
            return True
    return False


def _log_without(
    data: Dataset, target: Location, name: str, goes: Callable[[dict[str, Any]], bool]
) -> list[StoredFile]:
    def kept() -> Iterator[bytes]:
        rest = b""
        for block in log_blocks(data, name):
            *lines, rest = (rest + block).split(b"\n")
            yield b"".join(line + b"\n" for line in lines if not goes(msgspec.json.decode(line)))

    if data.manifest.log(name) and (file := store(target, name, kept())).size:
        return [file]
    (target / name).unlink()
    return []


def _inputs_without(inputs: Iterable[Input], gone: set[str]) -> Iterator[Input]:
    """An input's name is its file's, or the end of that, or has one folder more."""
    plain = {os.path.normpath(name) for name in gone}
    names = (EARLIER_VERSION.sub("", entry.name) for entry in inputs)
    exact = {name for name in names if os.path.normpath(name) in plain}
    plain -= set(map(os.path.normpath, exact))
    ends = {"/".join(name.split("/")[n:]) for name in plain for n in range(name.count("/"))}
    for entry in inputs:
        name = EARLIER_VERSION.sub("", entry.name)
        if not (name in exact or name in ends or name.partition("/")[2] in plain):
            yield entry
