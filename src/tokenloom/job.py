"""The main job: a corpus in; a tokenizer, token shards and a health report out."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib import import_module
from typing import Any

from tokenloom.datasets import Dataset, open_dataset
from tokenloom.datasets.assembling import claims
from tokenloom.datasets.building import TRAINED_PREFIX, BuildJob, identity_of
from tokenloom.datasets.chats import ChatOptions
from tokenloom.datasets.options import SHARD_TOKENS, Writing
from tokenloom.datasets.sampling import sampling_for
from tokenloom.datasets.separators import frame_for
from tokenloom.errors import InputError
from tokenloom.io import Location, Output, shown
from tokenloom.io.records import (
    REPORT_JSON,
    REPORT_PAGE,
    TOKENIZER_CLAIMS,
    TOKENIZER_FOLDER,
    TOKENS_FOLDER,
)
from tokenloom.io.work_folder import WorkFolder, key_of, work_folder
from tokenloom.pipeline import Corpus, CorpusLike, Executor, Progress, as_corpus, open_executor
from tokenloom.registry.loading import load
from tokenloom.tokenizer import Tokenizer, unpack
from tokenloom.tokenizer import pack as pack_tokenizer
from tokenloom.tokenizer.spec import Spec
from tokenloom.tokenizer.spec.vocabulary import control_ids
from tokenloom.training import train
from tokenloom.training.merging import Trace
from tokenloom.training.options import TrainingOptions, training_options
from tokenloom.training.untrained import untrained_spec


@dataclass(frozen=True)
class RunResult:
    tokenizer: Tokenizer
    dataset: Dataset


def run(
    corpus: CorpusLike,
    out: str | os.PathLike[str],
    *,
    tokenizer: Tokenizer | str | os.PathLike[str] | None = None,
    vocab_size: int | None = None,
    separator: str | None = None,
    shard_tokens: int = SHARD_TOKENS,
    layout: str = "megatron",
    shuffle: int | None = None,
    validation: float = 0.0,
    pack: int | None = None,
    dropout: float | None = None,
    seed: int | None = None,
    allowed_special: Iterable[str] = (),
    allowed_in_replies: Iterable[str] = (),
    special_as_text: Iterable[str] = (),
    report: bool = True,
    scheduler: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    trace: Trace | None = None,
    **options: Any,
) -> RunResult:
    """Learn a tokenizer from `corpus`, or take the given one, and encode the corpus with it.

    Leaves `out`/tokenizer, `out`/tokens and, with `report`, the health report as report.html and
    report.json: all or none. The other options are those of `train` and `build`, with the same
    defaults. The same call resumes a run that was cut short.
    """
    # They are read twice: to be checked here, and to train.
    shape: dict[str, Any] = {
        name: list(value) if isinstance(value, Iterator) else value
        for name, value in options.items()
        if value is not None
    }
    # With a given tokenizer, it takes the place of that one's own.
    template = None if tokenizer is None else shape.pop("chat_template", None)
    asked: dict[str, Any] = {"vocab_size": vocab_size, "trace": trace}
    training = {name: value for name, value in asked.items() if value is not None} | shape
    known = {*asked, *(field.name for field in fields(TrainingOptions))}
    if tokenizer is not None and (clashing := training.keys() & known):
        raise InputError(
            f"{min(clashing)} is for training a new tokenizer, but one was given (-t). "
            "Leave out one or the other."
        )
    learning = training_options(shape)
    writing = Writing(shard_tokens, layout, shuffle, validation, pack)
    tok = tokenizer if tokenizer is None or isinstance(tokenizer, Tokenizer) else load(tokenizer)

    source = as_corpus(corpus).apart_from(out).snapshot()
    chats = ChatOptions.of(source, template, allowed_special, allowed_in_replies, special_as_text)
    if tok is None:
        spec = untrained_spec(learning)
        _check_frame_will_exist(separator, spec, source)
        chats.require_tokens({token.content for token in spec.added_tokens}.__contains__)
        if spec.chat_template:
            from tokenloom.chat.sandbox.environment import compile_template

            compile_template(spec.chat_template)
        origin = _training_record(learning, vocab_size)
    else:
        tok = chats.applied_to(tok)
        frame_for(tok, separator, source)
        origin = identity_of(tok)
    sampling = sampling_for(source, tok.spec if tok else spec, dropout, seed)
    job = BuildJob(source, separator, writing, chats, progress, sampling, seed is not None)
    shaping = {"command": "run"} | job.options() | origin
    output = _output(out, overwrite, layout, report)
    with ExitStack() as stack:
        executor = stack.enter_context(open_executor(threads, scheduler))
        work = stack.enter_context(work_folder(output, shaping, source.resume_key))
        if work.published:
            tok = tok or load((output.folder / TOKENIZER_FOLDER).address)
        else:
            if tok is None:
                # Training takes a pass beside the dataset's own.
                scratch = work.folder.local_path or tempfile.gettempdir()
                source = stack.enter_context(source.replayable(scratch))
                with _preparing_report(progress, report and executor.threads > 1) as told:
                    running = {"scheduler": scheduler, "threads": threads, "progress": told}
                    tok = _trained(source, training | running, work.parts)
            tok.save((work.output / TOKENIZER_FOLDER).address, overwrite=True)
            job = replace(job, corpus=source)
            if report:
                _write_with_report(job, tok, out, executor, work)
            else:
                job.write(tok, executor, work, work.output / TOKENS_FOLDER)
                # An attempt that was cut short may have left them.
                for name in (REPORT_PAGE, REPORT_JSON):
                    (work.output / name).remove_tree()
            work.publish()
    return RunResult(tok, open_dataset((Location(out) / TOKENS_FOLDER).address))


def _output(out: str | os.PathLike[str], overwrite: bool, layout: str, report: bool) -> Output:
    reports = (REPORT_PAGE, REPORT_JSON)
    claimed = [f"{TOKENIZER_FOLDER}/{claim}" for claim in TOKENIZER_CLAIMS]
    claimed += [f"{TOKENS_FOLDER}/{claim}" for claim in claims(layout)]
    claimed += reports if report else ()
    return Output(out, overwrite=overwrite, claims=claimed, replaces=reports)


@contextmanager
def _preparing_report(progress: Progress | None, wanted: bool) -> Iterator[Progress | None]:
    """Merging leaves a core and the GIL free, so the report's code is loaded once counting ends."""

    def prepare() -> None:
        from tokenloom.audit.page.rendering import compile_templates

        import_module("tokenloom.audit.report.page")
        compile_templates()

    def told(stage: str, done: int, total: int | None) -> None:
        if done == total:
            start()
        if progress:
            progress(stage, done, total)

    with ThreadPoolExecutor(1) as aside:
        # What fails there fails again where it is needed.
        start = cache(lambda: aside.submit(prepare))
        yield told if wanted else progress


def _write_with_report(
    job: BuildJob, tok: Tokenizer, out: str | os.PathLike[str], executor: Executor, work: WorkFolder
) -> None:
    from tokenloom.audit.report.assembling import Settings
    from tokenloom.audit.report.census import Census
    from tokenloom.audit.report.counting import ReportCounter
    from tokenloom.audit.report.measuring import report_of
    from tokenloom.audit.report.tokens import subject_of

    subjects = [subject_of(os.path.join(shown(out), TOKENIZER_FOLDER), tok)]
    counter = ReportCounter(subjects, executor.threads_per_task)
    files: dict[str, str] = {}

    def conclude(census: Census) -> None:
        result = report_of(census, job.corpus, subjects, Settings(executor.threads))
        files.update({REPORT_PAGE: result.to_html(), REPORT_JSON: result.to_json()})

    job.write(tok, executor, work, work.output / TOKENS_FOLDER, counter, conclude)
    for name, text in files.items():
        (work.output / name).write(text.encode())


def _training_record(options: TrainingOptions, vocab_size: int | None) -> dict[str, Any]:
    parallel = None
    if options.parallel is not None:
        texts = as_corpus(options.parallel).snapshot()
        parallel = key_of(texts.recorded_options(), texts.resume_key or os.urandom(8))
    # As text, since it is checked only once the training begins.
    size = vocab_size if vocab_size is None or type(vocab_size) is int else str(vocab_size)
    return options.recorded() | {"vocab_size": size, "parallel": parallel}


def _trained(corpus: Corpus, options: dict[str, Any], kept: Location) -> Tokenizer:
    """The tokenizer that an earlier run learned from these very inputs, or else a new one."""
    file = kept / f"{TRAINED_PREFIX}{key_of(corpus.resume_key)}"
    # Only training again can show its merges.
    if "trace" not in options and corpus.resume_key and (packed := file.read_checked()):
        return unpack(packed)
    tok = train(corpus, **options)
    corpus.listing.require_unchanged()
    if corpus.resume_key:
        file.write_checked(pack_tokenizer(tok))
    return tok


def _check_frame_will_exist(separator: str | None, spec: Spec, corpus: Corpus) -> None:
    """Fail now, rather than once the training is done."""
    if separator is not None and all(token.content != separator for token in spec.added_tokens):
        raise InputError(
            f"The separator {separator!r} would not be a token of the new tokenizer. "
            "Add it with special_tokens= (--special-token)."
        )
    if corpus.options.mixed:
        raise InputError(
            "Mixed records need a codebook, and a new tokenizer would have none. Train one, add "
            "codebooks with `tokenloom media learn`, and give it with tokenizer= (-t)."
        )
    if corpus.chat and spec.chat_template is None:
        raise InputError(
            "Chats need a template, and the new tokenizer would have none. "
            "Give it one with chat_template='chatml' (--chat-template chatml), or your own."
        )
    if separator is None and spec.roles.eos is None and len(control_ids(spec)) != 1:
        raise InputError(
            "No token of the new tokenizer would end a document. Name at least one in "
            "special_tokens (--special-token), or give one the role eos (--role eos=TOKEN)."
        )
