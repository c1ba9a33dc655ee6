"""`report`: what tokenizers do to a corpus."""

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real

from msgspec import json, structs

from tokenloom.arguments import whole_number
from tokenloom.audit.figures import counted, size
from tokenloom.audit.report import labels, screening
from tokenloom.audit.report.assembling import WIDTH, Assembler, Evidence, Settings
from tokenloom.audit.report.census import Census
from tokenloom.audit.report.counting import ReportCounter
from tokenloom.audit.report.findings import advised, findings
from tokenloom.audit.report.findings.trials import Trials
from tokenloom.audit.report.held_out import basis_of
from tokenloom.audit.report.origin import origins_of
from tokenloom.audit.report.parity import align
from tokenloom.audit.report.results import OTHERS, Interval, Measurements, TokenizerReport
from tokenloom.audit.report.tokens import Subject, subject_of
from tokenloom.datasets.mixed import require_codebook
from tokenloom.errors import InputError
from tokenloom.io.naming import usable
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline import Corpus, CorpusLike, Progress, as_corpus, open_executor, run_sink
from tokenloom.pipeline.documents import BY_SOURCE, TEXTS_IN_MEMORY
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.redaction import KINDS
from tokenloom.pipeline.steps import flag_of
from tokenloom.pipeline.steps.custom import CustomSteps
from tokenloom.pipeline.steps.decontaminate import Decontaminate
from tokenloom.tokenizer import Tokenizer, require_tokenizer
from tokenloom.tokenizer.engine.settings import thread_count
from tokenloom.training.options import checked_texts


class Report(Measurements, frozen=True):
    def to_json(self) -> str:
        """The figures, with the findings that the page opens with."""
        return json.encode({"findings": findings(self), **structs.asdict(self)}).decode()

    def to_html(self) -> str:
        """One page that needs no other file and no network."""
        # Jinja takes a while to import.
        from tokenloom.audit.report.page import render_page

        return render_page(self)


def report(
    corpus: CorpusLike,
    tokenizers: Tokenizer | Sequence[Tokenizer] | Mapping[str, Tokenizer],
    *,
    by: str | None = None,
    context: int | None = None,
    price: float | None = None,
    width: int = WIDTH,
    terms: Sequence[str] = (),
    parallel: bool = False,
    reference: str | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Measure each tokenizer's cost and loss on `corpus`, in one pass and in bounded memory.

    A dict gives the tokenizers their names. A document's source is its path or glob, or else its
    field `by`. `context` replaces the tokenizers' own context lengths, `price` is for a million
    tokens, `width` is an embedding's, and `terms` are a glossary. Translations are found by their
    lengths unless `parallel` vouches for them, and are compared with the language `reference`, or
    English. docs/metrics.md defines every figure.
    """
    named = _named(tokenizers)
    for option, value in (("by", by), ("reference", reference)):
        if value == "" or not isinstance(value, str | None):
            raise InputError(f"{option} (--{option}) is {value!r:.80}. Give a name, as text.")
    settings = Settings(
        thread_count(threads),
        None if context is None else whole_number("context", context, 1, 1 << 48),
        None if price is None else _checked_price(price),
        whole_number("width", width, 1, 1 << 30),
        list(dict.fromkeys(checked_texts("terms", terms))),
        reference,
        parallel,
    )
    source = as_corpus(corpus)
    subjects = [subject_of(name, tok) for name, tok in named.items()]
    for subject in subjects if source.options.mixed else ():
        require_codebook(subject.tok, subject.name)
    # The reader keeps the label "source" for the corpus argument, and finds fields in any case.
    label = by.capitalize() if by == BY_SOURCE else by
    with open_executor(threads, scheduler) as executor:
        sink = ReportCounter(subjects, executor.threads_per_task, label)
        # What cannot be read again is hashed now, to tell whether a tokenizer learned from it.
        object.__setattr__(sink, "hashes_inputs", not source.is_files)
        census = run_sink(source, sink, executor, stage="measuring", progress=progress)
    return report_of(census, source, subjects, settings)


def report_of(
    census: Census, source: Corpus, subjects: Sequence[Subject], settings: Settings
) -> Report:
    evidence = Evidence(census, source, subjects[0], settings) if census.tallies else None
    if not (evidence and (evidence.whole.bytes or any(evidence.tallies[0].media.values()))):
        raise source.empty_error()
    alignment = align(evidence.groups[labels.LANGUAGE], settings.reference, settings.parallel)
    origins = origins_of([subject.tok for subject in subjects], source)
    results, bits = [], []
    for number, subject in enumerate(subjects):
        assembler = Assembler(evidence, number, subject, origins[number], settings)
        results.append(assembler.report(alignment))
        bits.append(assembler.bits)
        # Each holds the whole sample's tokens.
        del assembler
    sample = evidence.sheet.numbers_of(evidence.sample(labels.WHOLE, "all"))
    differences = filter(None, (evidence.screen.figure(own - bits[0], sample) for own in bits[1:]))
    names = [tok.name for tok in results] if results[1:] else ["the tokenizer"]
    basis = (basis_of(*each, settings.why_not_held) for each in zip(results, names, strict=True))
    measured = Report(
        corpus=tuple(without_surrogates(usable(name)) for name in source.listing.names),
        documents=results[0].overall.documents,
        bytes=results[0].overall.bytes,
        languages_are_scripts=not evidence.has_languages,
        price=settings.price,
        width=settings.width,
        tokenizers=tuple(results),
        notes=tuple(_notes(source, results)),
        corpus_options=tuple(map(without_surrogates, _corpus_options(source))),
        basis=tuple(filter(None, basis)),
        bits_differences=tuple(Interval(d.value, d.low, d.high) for d in differences),
    )
    trials = [
        Trials(evidence, number, subject, origins[number], source, settings)
        for number, subject in enumerate(subjects)
    ]
    return advised(measured, trials)


def _named(tokenizers: object) -> dict[str, Tokenizer]:
    if isinstance(tokenizers, Mapping):
        named = {str(name): tok for name, tok in tokenizers.items()}
    elif isinstance(tokenizers, list | tuple):
        named = {f"tokenizer-{number}": tok for number, tok in enumerate(tokenizers, 1)}
    else:
        named = {"tokenizer": tokenizers}
    if not named:
        raise InputError(
            f"tokenizers is {tokenizers!r:.80}. Give a tokenizer from tokenloom.load, "
            "or a list of them, or a dict of them by name."
        )
    for tok in named.values():
        require_tokenizer("One of tokenizers", tok)
    return named


def _checked_price(price: object) -> float:
    if isinstance(price, Real) and not isinstance(price, bool) and 0 <= float(price) < math.inf:
        return float(price)
    raise InputError(
        f"price (--price) is {price!r:.80}. Give what a million tokens cost, such as 2.5."
    )


def _corpus_options(corpus: Corpus) -> Iterator[str]:
    """As flags. The patterns to redact are left out, since they may spell what they hide."""
    usual = vars(Options())
    chosen = {name: value for name, value in vars(corpus.options).items() if value != usual[name]}
    chosen |= corpus.recorded_steps()
    for name in ("redact_patterns", "redact_allow", "decontaminate_sha256"):
        chosen.pop(name, None)
    if sets := corpus.step(Decontaminate):
        chosen["decontaminate"] = [usable(n) for n in sets.decontaminate if n != TEXTS_IN_MEMORY]
    if custom := corpus.step(CustomSteps):
        chosen["steps"] = custom.references()
    chosen["exclude"] = [usable(pattern) for pattern in corpus.options.exclude]
    if chosen.get("delimiter") == "\t":
        chosen["delimiter"] = "tab"
    if chosen.get("redact") == list(KINDS):
        chosen["redact"] = "all"
    for name, value in chosen.items():
        for each in value if isinstance(value, list | tuple) else [value]:
            yield flag_of(name)
            if each is not True:
                yield str(each)


def _notes(corpus: Corpus, toks: Sequence[TokenizerReport]) -> Iterator[str]:
    first, whole = toks[0], toks[0].overall
    measured = (whole.held_out or whole).bytes
    if whole.sampled_bytes < measured:
        yield (
            "Tokens, unknown and byte tokens, lengths and the vocabulary's use are counted over "
            "all text. Words, round trips, repeats and code come from a random sample: "
            f"{size(whole.sampled_bytes)} of {size(measured)}, and another for each group."
        )
    if whole.held_out and not all(
        group.held_out for group in (*first.languages, *first.domains, *first.sources)
    ):
        yield "A † marks a group with too little held-out text. It is measured on training text."
    if bits := [tok.overall.bits_per_byte for tok in toks if tok.overall.bits_per_byte]:
        yield screening.NOTE + f" {screening.LOSS_NOTE}" * any(each.for_loss for each in bits)
    if any(group.name == OTHERS for group in (*first.languages, *first.domains, *first.sources)):
        yield f"At most {labels.MOST_SHOWN:,} labels of a kind are shown. The rest are {OTHERS}."
    if corpus.chat:
        yield "Of chats, only the messages' contents are measured, without their template."
    if corpus.options.mixed:
        yield "Lengths and prices count images and audio too. The other figures are of the text."
    if corpus.skipped:
        yield f"Left out as unreadable or not text: {counted(len(corpus.skipped), 'item')}."
    if corpus.steps:
        yield "The figures and samples are of the text after cleaning."
    if corpus.private_patterns:
        yield "Add your --redact-pattern options to the commands: a pattern may itself be private."
    if "redact_allow" in corpus.recorded_steps():
        yield "Add your --redact-allow options to the commands: their values are not shown."
