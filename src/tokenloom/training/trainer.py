"""`train`: a corpus in, a Tokenizer out."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec import structs

from tokenloom import __version__, _kernel
from tokenloom.arguments import whole_number
from tokenloom.errors import InputError
from tokenloom.pipeline import CorpusLike, Executor, Progress, open_executor
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.spec import Spec, models
from tokenloom.tokenizer.spec.validation import ID_LIMIT
from tokenloom.training import terms as glossary
from tokenloom.training.counting import NO_LIMIT, Trainable, count_words, without_added_tokens
from tokenloom.training.holding import Held, HeldOutError
from tokenloom.training.learners import TrainingInputs, learn, tokens_for
from tokenloom.training.merging import Trace
from tokenloom.training.options import TrainingOptions
from tokenloom.training.superwords import for_phrases, for_words
from tokenloom.training.untrained import needs_unknown, untrained_spec

VOCAB_SIZE = 32_000
_log = logging.getLogger("tokenloom")


def train(
    corpus: Trainable,
    *,
    vocab_size: int = VOCAB_SIZE,
    model: str = "bpe",
    pattern: str | None = None,
    digits: str | None = None,
    partial_characters: bool = False,
    normalization: str | Sequence[str] = (),
    special_tokens: Sequence[str] | None = None,
    roles: Mapping[str, str] | None = None,
    chat_template: str | None = None,
    reserved: int = 0,
    max_token_length: int | None = None,
    end_of_word: str | None = None,
    terms: Sequence[str] = (),
    superwords: float = 0,
    min_documents: int = 1,
    weights: Mapping[str, float] | None = None,
    temperature: float | None = None,
    by: str | None = None,
    parallel: CorpusLike | None = None,
    memory_mb: int | None = None,
    learn_private: bool = False,
    scheduler: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    trace: Trace | None = None,
) -> Tokenizer:
    """Learn exactly `vocab_size` tokens from a corpus, or from a mapping of words to counts.

    `model` is "bpe", "char-bpe", "wordpiece", "unigram" or "word". `weights` or `temperature` mix
    the corpus `by` source or by a field; `parallel` text makes BPE fair between its languages.
    `digits` cuts numbers: "single", "three" or "three-right". No token holds part of a character
    together with another, unless `partial_characters`.
    Each of `terms` becomes one token. `superwords` is the share of the vocabulary for tokens of up
    to four words. Words in fewer than `min_documents` documents are passed over. So are keys,
    addresses and private numbers, unless `learn_private`. The result is the same on every run and
    for any number of threads or workers at `scheduler`, and its `provenance` says how it came out.
    """
    options = TrainingOptions(
        model,
        pattern,
        normalization,
        special_tokens,
        roles,
        reserved,
        max_token_length,
        end_of_word,
        terms,
        weights,
        temperature,
        by,
        parallel,
        memory_mb,
        chat_template,
        learn_private,
        superwords=superwords,
        min_documents=min_documents,
        digits=digits,
        partial_characters=partial_characters,
    )
    with open_executor(threads, scheduler) as executor:
        trained, _ = train_sizes(corpus, options, [vocab_size], executor, progress, trace)
    return trained[0]


def train_sizes(
    corpus: Trainable,
    options: TrainingOptions,
    sizes: Sequence[int],
    executor: Executor,
    progress: Progress | None,
    trace: Trace | None,
    hold_out: int = 0,
) -> tuple[list[Tokenizer], list[Held]]:
    """From one pass over the corpus, smallest first; and the texts that were held out."""
    if trace and options.model in ("unigram", "word"):
        raise InputError(f"The model {options.model} has no merges to trace. Leave out trace.")
    spec = untrained_spec(options)
    final = spec = structs.replace(
        spec, splitters=glossary.keeping_whole(spec.splitters, options.terms)
    )
    if options.superwords:
        final, spec = for_phrases(spec, options.terms), for_words(spec, options.terms)
    plain = without_added_tokens(spec if spec.model.tokens else _with_a_token(spec))
    entries = glossary.entries_for(options.terms, structs.replace(spec, model=plain.model))
    falls_back = options.model == "char-bpe" and not needs_unknown(options)
    least = len(spec.model.tokens) + tokens_for(entries, spec) + 256 * falls_back
    sizes = sorted({whole_number("vocab_size", size, least, ID_LIMIT) for size in sizes})
    if (for_rest := sizes[0] - round(options.superwords * sizes[0])) < least:
        raise InputError(
            f"superwords leaves {for_rest:,} of {sizes[0]:,} tokens, and bytes, special tokens and "
            f"terms take {least:,}. Give a smaller share, such as 0.2, or a larger vocab_size."
        )
    count = partial(
        count_words, executor=executor, learn_private=options.learn_private, label=options.label
    )
    parallel = None
    if options.parallel is not None:
        parallel = count(options.parallel, plain)
    counted = count(
        corpus,
        plain,
        memory_mb=options.memory_mb,
        cost_factor=3 if parallel else 1,
        hold_out=hold_out,
        phrases=without_added_tokens(final) if options.superwords else None,
        min_documents=options.min_documents,
        progress=progress,
        longest_word=_kernel.LONGEST_UNIGRAM_WORD if options.model == "unigram" else NO_LIMIT,
    )
    if dropped := counted.record.get("dropped", {}).get("bytes"):
        _log.warning(
            "To stay within %s MB, training dropped the rarest words: %.1f%% of the corpus.",
            options.memory_mb,
            100 * dropped / counted.record["bytes"],
        )
    report = progress or (lambda stage, done, total: None)
    inputs = TrainingInputs(
        options, spec, sizes, counted, parallel, entries, executor.threads, report, trace
    )
    record = {
        "version": __version__,
        "corpus": counted.record,
        "lossless": not (needs_unknown(options) or spec.normalizers),
    }
    recorded = options.recorded()
    if options.weights is not None:
        recorded["weights"] = {
            counted.shown(name): n for name, n in sorted(recorded["weights"].items())
        }
    try:
        learned = learn(inputs)
    except InputError as error:
        if counted.held_out:
            raise HeldOutError(*error.args) from error
        raise
    trained = [
        Tokenizer(
            structs.replace(final, model=model),
            {"trained": record | facts | {"options": recorded | {"vocab_size": size}}},
        )
        for size, (model, facts) in zip(sizes, learned, strict=True)
    ]
    return trained, counted.held_out


def _with_a_token(spec: Spec) -> Spec:
    """A Spec must have one, even to cut text into words."""
    return structs.replace(spec, model=models.WordLevel(("",), unk_id=0))
