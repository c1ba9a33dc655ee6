"""`Corpus`: where documents come from, how they are read, and which steps they take."""

from __future__ import annotations

import copy
import logging
import os
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from tokenloom.errors import InputError
from tokenloom.io import shown
from tokenloom.io.naming import PublicNames
from tokenloom.io.spooling import SpooledList
from tokenloom.io.temporary import temporary_file
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.documents import LANG_TO_BE_FOUND, TEXTS_IN_MEMORY, Batch, Document
from tokenloom.pipeline.duplicates import Duplicates, Earlier, without_repeats
from tokenloom.pipeline.exclusion import checked_patterns, public_pattern
from tokenloom.pipeline.executor import Executor, Progress
from tokenloom.pipeline.listing import Listing
from tokenloom.pipeline.log import CleaningCounts, CleaningLog, Input, Log, Skips, contents_record
from tokenloom.pipeline.readers.formats import chosen_format
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.readers.streams import stored_blocks
from tokenloom.pipeline.readers.survey import options_left_to_pipes, refuse_data_read_as_text
from tokenloom.pipeline.sections import Request, Section, SectionReader, plan_sections
from tokenloom.pipeline.sources import Source
from tokenloom.pipeline.step import Step, apply_steps
from tokenloom.pipeline.steps import steps_for
from tokenloom.pipeline.steps.custom import CustomSteps
from tokenloom.pipeline.steps.dedup import Deduplicate
from tokenloom.pipeline.steps.dedup_lines import DeduplicateLines
from tokenloom.pipeline.steps.languages import Languages
from tokenloom.pipeline.steps.redact import Redact
from tokenloom.pipeline.surveys import Survey
from tokenloom.tokenizer.engine.settings import thread_count

if TYPE_CHECKING:
    from tokenloom.pipeline.redaction.quoting import Quoter

_Path = str | os.PathLike[str]
_Step = TypeVar("_Step", bound=Step)
_log = logging.getLogger("tokenloom")


class Corpus:
    """Documents in files, folders, globs and URLs, or on standard input ("-"), in that order.

    A record of JSON, CSV, TSV, Parquet or Arrow is a document, whose text is in `text_field`. A
    plain text file is one document, unless `split` or `split_on` cuts it. `encoding` applies to
    files that have no byte-order mark. A bad record is an error, or with `skip_bad` an entry in
    `skipped`. With `mixed`, a record is a list of parts: text, images and audio.

    The pages of a WET file are records, and a tar or zip archive is read as a folder is. `exclude`
    takes globs of files and folders to leave out, and `gitignore` obeys .gitignore files.

    The other options clean the documents: `steps`, `decontaminate`, `dedup_lines`, `min_chars`,
    `max_chars`, `languages`, `quality`, `redact` and `dedup`, with their settings. `cleaned`
    counts what they did, and `dropped` lists what they removed.
    """

    def __init__(
        self,
        sources: _Path | Iterable[_Path],
        *,
        format: str | None = None,
        text_field: str | None = None,
        split: str = "file",
        split_on: str | None = None,
        encoding: str | None = None,
        skip_bad: bool = False,
        delimiter: str | None = None,
        quoting: str | None = None,
        header_line: int | None = None,
        chat: bool = False,
        mixed: bool = False,
        exclude: _Path | Iterable[_Path] | None = None,
        gitignore: bool = False,
        **cleaning: Any,
    ) -> None:
        self.options = Options(
            format=format,
            text_field=text_field,
            split=split,
            split_on=split_on,
            encoding=encoding,
            skip_bad=skip_bad,
            delimiter=delimiter,
            quoting=quoting,
            header_line=header_line,
            chat=chat,
            mixed=mixed,
            exclude=checked_patterns(exclude),
            gitignore=bool(gitignore),
        )
        chosen_format(self.options)
        self.steps = steps_for(cleaning)
        # Listed once, so that every pass reads the same files.
        self.listing = Listing.of(_names(sources), self.options.rules)
        self._texts: Iterable[str] | None = None
        self._is_snapshot = False
        self.earlier: Earlier | None = None
        # In a snapshot, it changes with the code of the user's steps.
        self.steps_key: str | None = None
        self._sharing_options: list[Corpus] = []
        # Shared with the views of this corpus.
        self._state = _State()

    @classmethod
    def from_texts(cls, texts: Iterable[str], **cleaning: Any) -> Corpus:
        """Documents that are in memory, or that an iterator makes."""
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise InputError(
                f"from_texts takes an iterable of texts, not one {type(texts).__name__}. "
                "Put a single text in a list."
            )
        corpus = cls([])
        corpus._texts, corpus.steps = texts, steps_for(cleaning)
        return corpus

    def __iter__(self) -> Iterator[str]:
        """Each document's text, whole."""
        for batch in self.batches():
            yield from batch.whole().texts

    def documents(self) -> Iterator[Document]:
        """Each document that is kept, with its `text`, `fields`, `file` and `line`."""
        redact = self.step(Redact)
        for batch in self.batches(fields=True):
            yield from (redact.apply_to_fields(batch) if redact else batch).documents()

    def __repr__(self) -> str:
        names = [*map(shown, self.listing.names)]
        return "Corpus.from_texts(...)" if self.in_memory else f"Corpus({names})"

    @property
    def skipped(self) -> Skips:
        """The records and files that the last pass left out."""
        return self._state.skipped

    @property
    def dropped(self) -> CleaningLog:
        """The documents that cleaning removed in the last pass."""
        return self._state.dropped

    @property
    def cleaned(self) -> CleaningCounts:
        """What cleaning did in the last pass."""
        return self.dropped.counts

    @property
    def inputs(self) -> Iterable[Input]:
        """What the last pass read, if it was asked for hashes."""
        return self._state.inputs

    @property
    def in_memory(self) -> bool:
        return self._texts is not None

    @property
    def is_files(self) -> bool:
        """Whether other threads and processes can read it, as they cannot a pipe or texts."""
        return not self.in_memory and not self.listing.is_piped

    @property
    def chat(self) -> bool:
        return self.options.chat

    @property
    def redacts(self) -> bool:
        return self.step(Redact) is not None

    @property
    def private_patterns(self) -> Mapping[str, str] | None:
        return redact.redact_patterns if (redact := self.step(Redact)) else None

    @property
    def size(self) -> int | None:
        """The stored bytes that one pass reads, where that is known."""
        return None if self.in_memory else self.listing.size

    def step(self, kind: type[_Step]) -> _Step | None:
        return next((step for step in self.steps if isinstance(step, kind)), None)

    def batches(
        self,
        *,
        label: str | None = None,
        fields: bool = False,
        mixed: bool = False,
        stage: str = "reading",
        progress: Progress | None = None,
        steady: bool = False,
    ) -> Generator[Batch]:
        """One pass, in the caller's thread and at its pace. A job uses `run_sink` instead.

        A `steady` one never pauses to survey the duplicates, and lets their index grow instead.
        """
        with self.open_to_surveys() as corpus:
            request = corpus.begin_pass(label=label, mixed=mixed, fields=fields)
            survey = corpus.survey(request, Executor(thread_count(None)), progress, cut=False)
            steps = corpus.surveyed_steps(survey)
            duplicates = corpus.duplicates(None if steady else survey, steps)
            done = 0
            for section in survey.sections():
                reader = SectionReader(section, request, self.skipped)
                with closing(iter(reader)) as batches:
                    for raw in batches:
                        needed = duplicates.needed(steps) if duplicates else steps
                        batch, log = apply_steps(needed, raw)
                        if batch and duplicates:
                            batch = without_repeats(batch, duplicates.verdict_on(batch), log)
                        yield from [batch] if batch else []
                        self.add_log(log)
                        if progress:
                            progress(stage, done + reader.bytes_read, self.size)
                done += reader.bytes_read
        self.end_pass()

    def open_to_surveys(self) -> AbstractContextManager[Corpus]:
        """A view that can be read twice, if its steps need that."""
        if self.earlier or self.step(DeduplicateLines):
            return self.replayable()
        return nullcontext(self)

    def survey(
        self, request: Request, executor: Executor, progress: Progress | None, *, cut: bool
    ) -> Survey:
        sections = self._plan(request, cut=cut)
        return Survey(sections, request, self.is_files, executor, progress, self.size)

    def surveyed_steps(self, survey: Survey) -> tuple[Step, ...]:
        key, steps = self._state.surveyed
        if key is None or key != self.resume_key:
            self._state.surveyed = _, steps = self.resume_key, survey.knowing_lines(self.steps)
        return steps

    def duplicates(self, survey: Survey | None, steps: tuple[Step, ...]) -> Duplicates | None:
        if not (dedup := self.step(Deduplicate)):
            return None
        can_repeat = self.is_files or isinstance(self._texts, Collection)
        # A user's step may remember what it has seen, or cost too much to run twice.
        if not survey or not can_repeat or self.step(CustomSteps):
            return Duplicates(dedup)
        return Duplicates(dedup, lambda: survey.verdicts(steps, None))

    def begin_pass(self, *, label: str | None, mixed: bool, fields: bool = False) -> Request:
        """Checks that the corpus can be read in this way, and forgets the last pass."""
        if self.options.mixed and not mixed:
            raise InputError(
                "This takes text alone, and would leave out the images and audio of mixed records. "
                "Give it a corpus of text, without mixed=True (--mixed)."
            )
        if self.in_memory and label is not None:
            raise InputError(
                f"Texts in memory have no {label!r:.80} to tell them apart by. Write them to a "
                "file for each source, or to JSON Lines with a field that by= names."
            )
        self._spend()
        self._state.clear(redacting=self.redacts)
        for skip in self.listing.skips():
            self.skipped.add(skip)
        refuse_data_read_as_text(self.listing, self.options)
        listings = [corpus.listing for corpus in (self, *self._sharing_options)]
        left = options_left_to_pipes(listings, self.options)
        fields = fields or any(step.needs_fields for step in self.steps)
        if label == "lang" and self.step(Languages):
            label = LANG_TO_BE_FOUND
        return Request(self.options, left, label, fields)

    def sections(self, request: Request, *, cut: bool) -> Iterator[Section]:
        return self._plan(request, cut=cut)()

    def _plan(self, request: Request, *, cut: bool) -> Callable[[], Iterator[Section]]:
        """Gives the same sections each time. A file is cut by the size that it has now."""
        if self._texts is not None:
            return lambda: iter([Section(texts=self._texts)])
        listing = self.listing.refreshed() if cut and not self._is_snapshot else self.listing
        return lambda: (
            replace(section, number=number)
            for number, section in enumerate(plan_sections(listing.files(), request, cut=cut))
        )

    def add_log(self, log: Log) -> None:
        for skip in log.skipped:
            self.skipped.add(skip)
        self.dropped.add(log)
        self._state.inputs.extend(log.inputs)

    def reject(self, batch: Batch, faults: Mapping[int, str]) -> None:
        """As `Log.reject`, for a caller of `batches`."""
        (log := Log()).reject(batch, faults)
        if not self.options.skip_bad:
            log.require_no_bad_record()
        self.add_log(log)

    def end_pass(self) -> None:
        if len(self.skipped) > self._state.reported:
            self._state.reported = len(self.skipped)
            _log.warning("%s", self.skipped.summary())

    def _spend(self) -> None:
        if not (isinstance(self._texts, Iterator) or self.listing.has_pipes):
            return
        if self._state.is_spent:
            raise InputError(
                "This corpus reads a pipe or an iterator, and has been read already. "
                "Save it to a file, or pass a list of texts."
            )
        self._state.is_spent = True

    def recorded_steps(self) -> dict[str, Any]:
        return {name: value for step in self.steps for name, value in step.recorded().items()}

    def recorded_options(self) -> dict[str, Any]:
        """How the corpus is read and cleaned, as JSON holds it."""
        options = asdict(self.options)
        options["exclude"] = [public_pattern(pattern) for pattern in self.options.exclude]
        # Options go into a dataset's id, and other corpora keep the ids that they had without them.
        for name in ("mixed", "exclude", "gitignore"):
            if not options[name]:
                del options[name]
        return options | self.recorded_steps()

    def recorded_contents(self) -> dict[str, Any]:
        """What a tokenizer records of the last pass."""
        record = contents_record(self.inputs)
        if self.in_memory:
            record = {"sha256": record["sha256"]}
        if self.steps:
            record["cleaning"] = self.recorded_steps() | msgspec.to_builtins(self.cleaned)
        return record

    @property
    def resume_key(self) -> str | None:
        """Of a snapshot: the same only for the same files and steps. None if that is unknown."""
        if self.in_memory or not self.listing.can_resume or self.steps_key is None:
            return None
        return self.listing.digest + self.steps_key

    def source_names(self) -> tuple[str, ...]:
        """The arguments that led to any file, as its documents' origins have them."""
        if self.in_memory:
            return (TEXTS_IN_MEMORY,)
        arguments = dict.fromkeys(file.argument for file in self.listing.files())
        return tuple(dict.fromkeys(map(without_surrogates, arguments)))

    def public_names(self) -> PublicNames:
        """What published files call the sources, and the files in them."""
        return PublicNames(map(without_surrogates, self.listing.names))

    def quoter(self) -> Quoter:
        """For whatever shows this corpus's text or labels to others."""
        from tokenloom.pipeline.redaction.quoting import Quoter

        public, names = self.public_names(), map(without_surrogates, map(shown, self.listing.names))
        return Quoter(self.private_patterns, {name: public(name) for name in names})

    def empty_error(self) -> InputError:
        given = self.listing.names
        names = ", ".join("standard input" if name == "-" else shown(name) for name in given[:3])
        place = f" ({names}{', ...' * (len(given) > 3)})" if names else ""
        remedy = (
            "Everything else was skipped, as the warning says."
            if self.skipped
            else "Give it at least one document that is not empty."
        )
        if self.cleaned.dropped:
            remedy = f"{self.cleaned.summary().splitlines()[0]}. Loosen the filters."
        return InputError(f"The corpus{place} holds no text. {remedy}")

    def apart_from(self, out: _Path) -> Corpus:
        """A view without `out`, so that one run's output is not the next one's input."""
        view = copy.copy(self)
        view.listing = self.listing.without(out)
        return view

    def following(self, earlier: Earlier) -> Corpus:
        """A view in which a job's `dedup` drops what repeats these documents too."""
        view = copy.copy(self)
        view.earlier = earlier
        return view

    def snapshot(self) -> Corpus:
        """A view of the files as they are now, for a job that must notice when one changes."""
        view = copy.copy(self)
        view.listing, view._is_snapshot = self.listing.refreshed(), True
        view.steps_key = custom.fingerprint() if (custom := self.step(CustomSteps)) else ""
        return view

    @contextmanager
    def replayable(self, scratch: _Path | None = None) -> Iterator[Corpus]:
        """A view that can be read many times. A pipe is kept in `scratch`, or a temporary file."""
        view = copy.copy(self)
        with ExitStack() as stack:

            def copied(source: Source, blocks: Iterable[bytes] | None = None) -> Source:
                file = stack.enter_context(temporary_file(scratch))
                file.writelines(stored_blocks(source) if blocks is None else blocks)
                file.flush()
                return replace(source, size=file.tell(), copy=file)

            if self._texts is not None and not isinstance(self._texts, Collection):
                self._spend()
                raw = Corpus.from_texts(self._texts).batches()
                encode = msgspec.json.Encoder().encode_lines
                blocks = (encode({"text": text} for text in batch.texts) for batch in raw)
                source = Source(TEXTS_IN_MEMORY, TEXTS_IN_MEMORY, None, piped=True)
                # Still texts, so that their hash is that of the same texts in a list.
                view._texts = lines = Corpus([], format="jsonl")
                lines.listing = Listing([copied(source, blocks)])
            elif self.listing.has_pipes:
                self._spend()
                view.listing = self.listing.with_copies(copied)
            yield view


class _State:
    """What reading has done to a corpus."""

    def __init__(self) -> None:
        self.is_spent = False
        # How many skips the user has been warned of.
        self.reported = 0
        # A snapshot's key, and its steps with what they learned of it.
        self.surveyed: tuple[str | None, tuple[Step, ...]] = None, ()
        self.clear(redacting=False)

    def clear(self, *, redacting: bool) -> None:
        self.skipped, self.dropped = Skips(redacting=redacting), CleaningLog()
        self.inputs = SpooledList[Input]()


CorpusLike = Corpus | _Path | Iterable[_Path]


def as_corpus(corpus: CorpusLike) -> Corpus:
    return corpus if isinstance(corpus, Corpus) else Corpus(corpus)


def share_options(corpora: list[Corpus]) -> None:
    """For corpora that were given the same options, each of which need apply to only one."""
    for corpus in corpora:
        corpus._sharing_options = [other for other in corpora if other is not corpus]


def _names(sources: _Path | Iterable[_Path]) -> list[str]:
    try:
        many = [sources] if isinstance(sources, str | os.PathLike) else sources
        return [os.fsdecode(source) for source in many]
    except TypeError as error:
        raise InputError(
            "A corpus is a path or a glob, or a list of them. For texts, use Corpus.from_texts."
        ) from error
