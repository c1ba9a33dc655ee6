"""The main job: a corpus in; a tokenizer, token shards and a health report out."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from importlib import import_module
from typing import Any

from msgspec import Struct, msgpack, structs

from tokenloom.datasets import Dataset, open_dataset
from tokenloom.datasets.assembling import claims
from tokenloom.datasets.build_job import TRAINED_PREFIX, BuildJob, identity_of
from tokenloom.datasets.chats import ChatOptions
from tokenloom.datasets.mixing import Mix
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
from tokenloom.training.holding import Held, HeldOutError
from tokenloom.training.merging import Trace
from tokenloom.training.options import TrainingOptions, training_options
from tokenloom.training.trainer import VOCAB_SIZE, train_sizes
from tokenloom.training.untrained import untrained_spec

# Less says too little of new text to be worth its loss to the training.
_LEAST_HELD_BYTES = 5000


@dataclass(frozen=True)
class RunResult:
    tokenizer: Tokenizer
    dataset: Dataset


@dataclass(frozen=True)
class Given:
    """A tokenizer, with the name and the flags by which a report's commands can load it."""

    tok: Tokenizer
    name: str
    flags: tuple[tuple[str, str], ...] = ()


class _Unseen(Struct):
    """The text that a new tokenizer was not trained on, or why there is none."""

    texts: list[Held] = []
    why_not: str | None = None


def run(
    corpus: CorpusLike,
    out: str | os.PathLike[str],
    *,
    tokenizer: Tokenizer | Given | str | os.PathLike[str] | None = None,
    vocab_size: int | None = None,
    separator: str | None = None,
    shard_tokens: int = SHARD_TOKENS,
    layout: str = "megatron",
    shuffle: int | None = None,
    validation: float = 0.0,
    pack: int | None = None,
    mix: Mapping[str, float] | None = None,
    tokens: int | None = None,
    mix_by: str | None = None,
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
    defaults. A little text is held out of the training, for the report, but not out of the shards.
    The same call resumes a run that was cut short.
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
    writing = Writing(shard_tokens, layout, shuffle, validation, pack, Mix.of(mix, tokens, mix_by))
    flags: tuple[tuple[str, str], ...] = ()
    name, unseen = os.path.join(shown(out), TOKENIZER_FOLDER), _Unseen()
    if not isinstance(tokenizer, Tokenizer | Given | None):
        tokenizer = Given(load(tokenizer), shown(tokenizer))
    if isinstance(tokenizer, Given):
        name, flags = tokenizer.name, tokenizer.flags
    tok = tokenizer.tok if isinstance(tokenizer, Given) else tokenizer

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
                source = stack.enter_context(source.replayable(work.folder.local_path))
                with _preparing_report(progress, report and executor.threads > 1) as told:
                    size = VOCAB_SIZE if vocab_size is None else vocab_size
                    learn = partial(train_sizes, source, learning, [size], executor, told)
                    tok, unseen = _trained(source, learn, trace, work.parts)
            tok.save((work.output / TOKENIZER_FOLDER).address, overwrite=True)
            job = replace(job, corpus=source)
            if report:
                _write_with_report(job, Given(tok, name, flags), unseen, executor, work)
            else:
                job.write(tok, executor, work, work.output / TOKENS_FOLDER)
                # An attempt that was cut short may have left them.
                for file in (REPORT_PAGE, REPORT_JSON):
                    (work.output / file).remove_tree()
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
        from tokenloom.audit.page.languages import language_name
        from tokenloom.audit.page.rendering import compile_templates
        from tokenloom.audit.report.passages import letter_classes

        import_module("tokenloom.audit.report.page")
        import_module("numpy.random")
        letter_classes()
        language_name("en")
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
    job: BuildJob, given: Given, unseen: _Unseen, executor: Executor, work: WorkFolder
) -> None:
    from tokenloom.audit.report.assembling import Settings
    from tokenloom.audit.report.census import Census
    from tokenloom.audit.report.counting import ReportCounter
    from tokenloom.audit.report.held_out import held_groups
    from tokenloom.audit.report.measuring import report_of
    from tokenloom.audit.report.tokens import subject_of

    subjects = [subject_of(given.name, given.tok)]
    counter = ReportCounter(subjects, executor.threads_per_task)
    files: dict[str, str] = {}

    def conclude(census: Census) -> None:
        settings = Settings(executor.threads, held=held.result(), why_not_held=unseen.why_not)
        result = report_of(census, job.corpus, subjects, settings)
        result = structs.replace(result, tokenizer_options=given.flags)
        files.update({REPORT_PAGE: result.to_html(), REPORT_JSON: result.to_json()})

    # Beside the pass, and not in the report's end, which runs on one core.
    with ThreadPoolExecutor(1) as aside:
        held = aside.submit(held_groups, unseen.texts, subjects[0])
        job.write(given.tok, executor, work, work.output / TOKENS_FOLDER, counter, conclude)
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


def _trained(
    corpus: Corpus,
    learn: Callable[[Trace | None, int], tuple[list[Tokenizer], list[Held]]],
    trace: Trace | None,
    kept: Location,
) -> tuple[Tokenizer, _Unseen]:
    """The tokenizer that an earlier run learned from these very inputs, or else a new one."""
    file = kept / f"{TRAINED_PREFIX}{key_of(corpus.resume_key, 'held')}"
    # Only training again can show its merges.
    if trace is None and corpus.resume_key and (stored := file.read_checked()):
        packed, unseen = msgpack.decode(stored, type=tuple[bytes, _Unseen])
        return unpack(packed), unseen
    merges: list[Any] = []
    noted = (lambda *merge: merges.append(merge)) if trace else None
    why_not = "the corpus has too little text that differs"
    learned = None
    with suppress(HeldOutError):
        learned = learn(noted, _LEAST_HELD_BYTES)
    if learned is None:
        merges.clear()
        learned, why_not = learn(noted, 0), "it takes all of the corpus to fill the vocabulary"
    (tok,), texts = learned
    unseen = _Unseen(texts, None if texts else why_not)
    if trace:
        for merge in merges:
            trace(*merge)
    corpus.listing.require_unchanged()
    if corpus.resume_key:
        file.write_checked(msgpack.encode((pack_tokenizer(tok), unseen)))
    return tok, unseen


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
