"""From parts to a finished dataset: choose, shuffle, pack, write the shards, and bind them."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from tokenloom import __version__
from tokenloom.datasets.files import measured
from tokenloom.datasets.head_start import HeadStart
from tokenloom.datasets.inputs import store_inputs
from tokenloom.datasets.manifest import (
    Counts,
    DType,
    Input,
    Layout,
    Manifest,
    Separators,
    Shard,
    Share,
    Split,
    StoredFile,
    TokenizerIdentity,
    write_manifest,
)
from tokenloom.datasets.mixing import mixed
from tokenloom.datasets.options import Writing
from tokenloom.datasets.packing import packed
from tokenloom.datasets.parts import PartInfo, write_part
from tokenloom.datasets.planning import Choice, Planner, ShardPlan, units
from tokenloom.datasets.profiling import (
    PROFILE_FILES,
    CountingTask,
    Profiler,
    counting_tasks,
    store_profiles,
)
from tokenloom.datasets.sharding import ShardTask, Tallies, Written, write_shards
from tokenloom.datasets.shuffling import shuffled
from tokenloom.io import Location
from tokenloom.io.records import LOG_FILES, MANIFEST_FILE
from tokenloom.pipeline.checkpoints import once, task_name
from tokenloom.pipeline.executor import RunTasks
from tokenloom.profiles.counts import Counts as TokenCounts

_SUFFIXES = ("bin", "idx", "mask", "rows", "origins", "places", "sums", "pieces")
_NUMBERED = re.compile(rf"(shard|val|train|validation)-\d{{5,}}\.({'|'.join(_SUFFIXES)}|parquet)")
_TASK_TOKENS = 16_000_000

_log = logging.getLogger("tokenloom")


@dataclass(frozen=True)
class Contents:
    writing: Writing
    dtype: DType
    masked: bool
    source_names: tuple[str, ...]
    training: Split
    validation: Split | None
    # For each split.
    token_counts: tuple[TokenCounts, ...]
    # For each shard of either, the file that says where its documents came from.
    places: tuple[StoredFile, ...]
    mix: tuple[Share, ...]


def claims(layout: str) -> list[str]:
    """Globs for the names that a dataset's files may have, which its readers may look for too."""
    stems = ("train", "val") if layout == "flat" else ("shard-[0-9]*", "val-[0-9]*")
    tables = ("train-[0-9]*.parquet", "validation-[0-9]*.parquet") if layout == "parquet" else ()
    shards = (f"{stem}.{suffix}" for stem in stems for suffix in _SUFFIXES)
    return [MANIFEST_FILE, *shards, *tables, *PROFILE_FILES, *LOG_FILES]


def assemble(
    work: Location,
    parts: Sequence[PartInfo],
    names: tuple[str, ...],
    writing: Writing,
    profiler: Profiler,
    public: Callable[[str], str],
    target: Location,
    run_tasks: RunTasks,
    head_start: HeadStart,
) -> Contents:
    """Write the documents of `parts` into shards. What an earlier call finished is not repeated.

    `names` are the corpus's sources, and `public` gives the names to show for its files.
    """
    choices = list(map(Choice, parts))
    dtype, masked = parts[0].dtype, parts[0].masked
    if writing.layout == "flat" and dtype != "uint16":
        _log.warning(
            "This tokenizer's ids do not fit 16 bits, so train.bin holds 32-bit ids. nanoGPT would "
            "misread them: change its np.uint16 to np.int32, or use at most 65,536 tokens."
        )
    write = partial(
        _write_split, work, target, writing, profiler, public, names, run_tasks, head_start
    )
    if not writing.validation:
        training, counted, places, mix = write(choices, held_out=False)
        return Contents(writing, dtype, masked, names, training, None, (counted,), places, mix)
    kept, held = _sides(work, choices, writing.validation, run_tasks)
    training, counted, places, mix = write(kept, held_out=False)
    validation, counted_held, places_held, _ = write(held, held_out=True)
    for side, split in (("training", training), ("validation", validation)):
        # What is appended need not add to both.
        if not (split.shards or writing.first_source):
            _log.warning(
                "No document fell into the %s split, so it has no files. "
                "Change validation (--validation), or use more documents.",
                side,
            )
    counts = counted, counted_held
    return Contents(
        writing, dtype, masked, names, training, validation, counts, places + places_held, mix
    )


def finish(
    target: Location,
    contents: Contents,
    *,
    inputs: Iterable[Input],
    options: Mapping[str, Any],
    tokenizer: TokenizerIdentity,
    separators: Separators,
    skipped_records: int = 0,
    skipped_files: int = 0,
    cleaning: Mapping[str, Any] | None = None,
    profiled: bool = True,
) -> Manifest:
    """Write the manifest. Any of `LOG_FILES` must be in `target` by now.

    Each input has the fields of an `Input`. `options` and `cleaning` go into the dataset's id, so
    they must hold no path, and nothing about workers. Sampled ids are not `profiled`, since any
    release would take their difference from plain ones for drift.
    """
    writing, training = contents.writing, contents.training
    is_plain = writing.layout == "megatron" and not (
        contents.masked or writing.pack or writing.validation
    )
    splits = filter(None, (training, contents.validation))
    is_cut = any(shard.pieces for split in splits for shard in split.shards)
    profiles = (
        store_profiles(target, tokenizer.fingerprint, contents.token_counts)
        if profiled
        else (None, None)
    )
    read = store_inputs(target, inputs)
    logs = (measured(target, name) for name in LOG_FILES if (target / name).exists())
    manifest = Manifest(
        version=3 if is_cut else 1 if is_plain else 2,
        created_by=f"tokenloom {__version__}",
        layout=cast(Layout, writing.layout),
        dtype=contents.dtype,
        tokenizer=tokenizer,
        separators=separators,
        masked=contents.masked,
        pack=writing.pack,
        options=msgspec.json.decode(msgspec.json.encode(options)),
        cleaning=dict(cleaning or {}),
        counts=replace(
            training.counts, skipped_records=skipped_records, skipped_files=skipped_files
        ),
        source_names=contents.source_names,
        sources=training.sources,
        languages=training.languages,
        shards=training.shards,
        profile=profiles[0],
        validation=contents.validation and replace(contents.validation, profile=profiles[1]),
        inputs=read.first,
        all_inputs=read.summary,
        logs=(*logs, *read.files, *contents.places),
        mix=contents.mix or msgspec.UNSET,
    )
    # An interrupted run over a larger corpus may have left more shards than this one has.
    for name in {*filter(_NUMBERED.fullmatch, target.names())} - {f.name for f in manifest.files}:
        (target / name).remove_tree()
    return write_manifest(target, manifest)


def _sides(
    work: Location, choices: list[Choice], share: float, run_tasks: RunTasks
) -> tuple[list[Choice], list[Choice]]:
    threshold = int(share * 2**64)
    held = [
        replace(choice, side="validation", threshold=threshold)
        for choice in choices
        if not choice.part.streamed
    ]
    # The few that are held out are copied, or one task would read the whole corpus for them.
    copies = iter(list(run_tasks(partial(_copy, work), held)))
    training: list[Choice] = []
    validation: list[Choice] = []
    for unit in units(choices):
        if unit[0].part.streamed:
            is_held = int(unit[-1].table(work)["key"][0]) < threshold
            (validation if is_held else training).extend(unit)
        else:
            training.append(replace(unit[0], side="training", threshold=threshold))
            validation.append(Choice(next(copies)))
    return training, validation


def _copy(work: Location, choice: Choice) -> PartInfo:
    name = task_name("held", choice)
    return once(work, name, PartInfo, lambda: write_part(work, name, choice.read(work)))


def _write_split(
    work: Location,
    target: Location,
    writing: Writing,
    profiler: Profiler,
    public: Callable[[str], str],
    source_names: Sequence[str],
    run_tasks: RunTasks,
    head_start: HeadStart,
    choices: list[Choice],
    *,
    held_out: bool,
) -> tuple[Split, TokenCounts, tuple[StoredFile, ...], tuple[Share, ...]]:
    mix: tuple[Share, ...] = ()
    numbers = {name: number for number, name in enumerate(source_names, writing.first_source)}
    if writing.shuffle is not None:
        choices = shuffled(work, choices, writing.shuffle, run_tasks)
    if writing.mix and not held_out:
        choices, mix = mixed(work, choices, writing.mix, writing.shuffle or 0, numbers, run_tasks)
    # The profile is of whole documents.
    counting = counting_tasks(profiler, choices)
    if writing.pack:
        choices = packed(work, choices, writing.pack, run_tasks)
    frame = profiler.separators.before + profiler.separators.after
    planner = Planner(work, writing.most_in_a_shard, len(frame))
    plans = {writing.stem(n, held_out=held_out): p for n, p in enumerate(planner.plan(choices))}
    begun = set(islice(plans, head_start.stop()))
    prefix = ("validation" if held_out else "train") if writing.layout == "parquet" else None
    tasks: list[ShardTask | CountingTask] = []
    tasks += shard_tasks(plans, prefix, writing.pack is not None, numbers, begun)
    tasks += counting

    files: dict[str, dict[str, StoredFile]] = defaultdict(dict)
    tallies, token_counts = Tallies(), TokenCounts()
    for written in run_tasks(partial(_run, work, target, public), tasks):
        if isinstance(written, TokenCounts):
            token_counts += written
            continue
        tallies.update(written.tallies)
        for stem, stored in written.files.items():
            files[stem] |= stored
    for stem, stored in head_start.files().items():
        files[stem] |= stored
    places = tuple(files[stem].pop("places") for stem in plans)
    shards = tuple(
        Shard(p.sequences, p.tokens, p.continues, later_pieces=p.later_pieces, **files[stem])
        for stem, p in plans.items()
    )
    counts = Counts(
        documents=sum(shard.documents for shard in shards),
        empty_documents=planner.empty_documents,
        tokens=sum(shard.tokens for shard in shards),
        text_bytes=planner.text_bytes,
        skipped_records=0,
        skipped_files=0,
    )
    split = Split(counts, shards, *tallies.recorded(writing.first_source + len(source_names)))
    return split, token_counts, places, mix


def _run(
    work: Location, target: Location, public: Callable[[str], str], task: ShardTask | CountingTask
) -> Written | TokenCounts:
    if isinstance(task, CountingTask):
        return task.run(work)
    return write_shards(work, target, public, task)


def shard_tasks(
    plans: dict[str, ShardPlan],
    prefix: str | None,
    is_packed: bool,
    source_numbers: dict[str, int],
    begun: set[str],
) -> Iterator[ShardTask]:
    """The ids of the `begun` shards are being written already."""
    groups: dict[int, dict[str, ShardPlan]] = defaultdict(dict)
    before = 0
    for stem, plan in plans.items():
        groups[before // _TASK_TOKENS][stem] = plan
        before += plan.tokens
    for group in groups.values():
        parts = [stretch.choice.part for plan in group.values() for stretch in plan.stretches]
        numbers = {name: source_numbers[name] for part in parts for name in part.sources}
        task = ShardTask(
            "index", group, prefix, parts[0].dtype, parts[0].masked, is_packed, numbers
        )
        left = {stem: plan for stem, plan in group.items() if stem not in begun}
        yield from (replace(task, kind="ids", plans=left), task)
