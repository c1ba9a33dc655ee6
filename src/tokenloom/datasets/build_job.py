"""The work of a build, which `build`, an append and `run` share."""

import hashlib
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import msgspec

from tokenloom.datasets.assembling import assemble, finish
from tokenloom.datasets.chats import ChatOptions
from tokenloom.datasets.encoding import Alongside, IdSink, PartWriter
from tokenloom.datasets.head_start import HeadStart
from tokenloom.datasets.inputs import each_once, publicly_named
from tokenloom.datasets.manifest import Manifest, TokenizerIdentity
from tokenloom.datasets.options import Writing
from tokenloom.datasets.parts import DamagedPartError, PartInfo, are_intact, read_table
from tokenloom.datasets.profiling import profiler_for
from tokenloom.datasets.separators import frame_for
from tokenloom.errors import InputError
from tokenloom.io import Location
from tokenloom.io.work_folder import WorkFolder, key_of
from tokenloom.pipeline import (
    Corpus,
    Executor,
    Progress,
    Sink,
    run_sink,
)
from tokenloom.pipeline.checkpoints import SECTION_PREFIX, Checkpoints
from tokenloom.pipeline.executor import Argument, Result, RunTasks
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.engine.sampling import Sampling

TRAINED_PREFIX = "trained-"
_SEED_FILE = "seed"


class NothingToBuildError(InputError):
    pass


def identity_of(tok: Tokenizer) -> dict[str, Any]:
    """Not its fingerprint, which leaves out the roles and the chat template."""
    return {"tokenizer": hashlib.sha256(msgspec.msgpack.encode(tok.spec)).hexdigest()[:24]}


@dataclass(frozen=True)
class BuildJob:
    # A snapshot.
    corpus: Corpus
    separator: str | None
    writing: Writing
    chats: ChatOptions
    progress: Progress | None
    sampling: Sampling | None
    # If not, the seed was drawn for this attempt, and that of an earlier one goes before it.
    is_seeded: bool

    def options(self) -> dict[str, Any]:
        """Those that shape the output, with the corpus's own."""
        own = self.writing.recorded(self.corpus.source_names) | {"separator": self.separator}
        if sampling := self.sampling:
            own |= {"dropout": sampling.dropout, "seed": sampling.seed if self.is_seeded else None}
        return self.corpus.recorded_options() | own | self.chats.recorded()

    def write(
        self,
        tok: Tokenizer,
        executor: Executor,
        work: WorkFolder,
        target: Location,
        also: IdSink[Result] | None = None,
        then: Callable[[Result], None] = lambda result: None,
    ) -> Manifest:
        """Fill `target` with shards and their manifest, keeping what is done already.

        `also` sees the same pass, and `then` takes its result while the shards are put together.
        """
        corpus, writing = self.corpus, self.writing
        # Every file there has a checksum, and most are gone before the disk would have seen them.
        folder = Location(work.parts.address, synced=False)
        if self.sampling and not self.is_seeded:
            file = work.parts / _SEED_FILE
            file.write_checked(seed := file.read_checked() or b"%d" % self.sampling.seed)
            seeded = replace(self, sampling=replace(self.sampling, seed=int(seed)), is_seeded=True)
            return seeded.write(tok, executor, work, target, also, then)
        separators = frame_for(tok, self.separator, corpus)
        if executor.cluster:
            executor.cluster.require_shared(work.folder)
        sink = PartWriter(
            folder,
            tok,
            separators,
            writing.pack,
            bool(writing.validation),
            self.chats,
            self.sampling,
        )
        head_start = HeadStart(folder, target, writing)
        encode = partial(self._encode, sink, executor, head_start)
        with closing(head_start), ThreadPoolExecutor(1) as aside:
            # These take a while and hold the GIL, which encoding mostly leaves free.
            profiler = aside.submit(profiler_for, tok, separators)
            fingerprint = aside.submit(lambda: tok.fingerprint)
            try:
                if also:
                    stored: Any = tuple
                    both = stored[list[PartInfo], also.result_type]
                    parts, result = encode(Alongside(sink, also), both, itemgetter(0))
                else:
                    parts, result = encode(sink, list[PartInfo], list), None
                has_text = (read_table(folder, part)["text_bytes"].any() for part in parts)
                if not (parts if corpus.options.mixed else any(has_text)):
                    head_start.close()
                    folder.remove_tree()
                    raise NothingToBuildError(*corpus.empty_error().args)
                if corpus.options.mixed:
                    # A changed media file leaves the job's name alone, and may make fewer shards.
                    target.remove_tree()
                concluded = aside.submit(then, result)
                names, public = corpus.source_names(), corpus.public_names()
                # With little to work out, tasks mostly wait for the disk, and need few buffers.
                threads = executor.threads + (writing.keeps_order and executor.threads > 1)
                run_tasks = _reporting(Executor(threads, executor.cluster).map, self.progress)
                contents = assemble(
                    folder,
                    parts,
                    names,
                    writing,
                    profiler.result(),
                    public,
                    target,
                    run_tasks,
                    head_start,
                )
            except DamagedPartError:
                head_start.close()
                # The next run checks the sections' parts, and makes all others from them again.
                for name in folder.names():
                    if not name.startswith((SECTION_PREFIX, TRAINED_PREFIX, _SEED_FILE)):
                        (folder / name).unlink()
                raise
            concluded.result()
        for log in (corpus.skipped, corpus.dropped):
            log.keep_in(target, public)
        inputs = each_once(corpus.inputs) if corpus.options.mixed else corpus.inputs
        return finish(
            target,
            replace(contents, source_names=tuple(map(public, contents.source_names))),
            inputs=publicly_named(inputs, corpus.listing.names),
            options=self.options(),
            tokenizer=TokenizerIdentity(fingerprint.result(), tok.vocab_size),
            separators=separators,
            skipped_records=corpus.skipped.records,
            skipped_files=corpus.skipped.files,
            cleaning=msgspec.to_builtins(corpus.cleaned) if corpus.steps else None,
            profiled=not self.sampling,
        )

    def _encode(
        self,
        writer: PartWriter,
        executor: Executor,
        head_start: HeadStart,
        sink: Sink[Any],
        result_type: type[Any],
        parts_in: Callable[[Any], list[PartInfo]],
    ) -> Any:
        corpus, checkpoints = self.corpus, None
        # Only reading mixed records again can tell whether the files that they name have changed.
        if corpus.resume_key and not corpus.options.mixed:
            job = key_of(self.options(), identity_of(writer.tok), corpus.steps_key, sink is writer)
            if self.sampling:
                # Samples go by their section's number, which a change to any input may move.
                job = key_of(job, corpus.resume_key)
            checkpoints = Checkpoints(
                writer.folder,
                job,
                result_type,
                lambda result: are_intact(writer.folder, parts_in(result)),
            )
        # A cluster's workers write the shards, and an earlier run may have finished some.
        leads = self.writing.keeps_order and not (
            executor.cluster or corpus.options.mixed or (checkpoints and checkpoints.exist())
        )
        try:
            result = run_sink(
                corpus,
                sink,
                executor,
                stage="encoding",
                progress=self.progress,
                checkpoints=checkpoints,
                on_section=lambda own: head_start.add(parts_in(own)) if leads else None,
            )
        except InputError:
            # A file that is being rewritten looks malformed.
            corpus.listing.require_unchanged()
            raise
        corpus.listing.require_unchanged()
        return result


def _reporting(run_tasks: RunTasks, progress: Progress | None) -> RunTasks:
    """Counts the tasks of assembly as the stage "writing", unless one shard's three are all."""
    done = total = 0

    def counted(
        function: Callable[[Argument], Result], arguments: Iterable[Argument], /
    ) -> Generator[Result]:
        nonlocal done, total
        listed = list(arguments)
        total += len(listed)
        with closing(run_tasks(function, listed)) as results:
            for result in results:
                done += 1
                if progress and total > 3:
                    progress("writing", done, total)
                yield result

    return counted
