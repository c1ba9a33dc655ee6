"""Learns a byte-level BPE vocabulary."""

from collections.abc import Sequence

from msgspec import structs

from tokenloom import _kernel
from tokenloom.corpus import CorpusLike, Progress, as_corpus, portions
from tokenloom.engine.compiling import compile_encoding
from tokenloom.engine.host_finder import find_matches
from tokenloom.engine.settings import thread_count
from tokenloom.engine.tokenizer import Tokenizer
from tokenloom.errors import InputError
from tokenloom.spec import AddedToken, Roles, Spec, decoders, models
from tokenloom.spec.byte_alphabet import STAND_INS
from tokenloom.training import options

END_OF_TEXT = "<|endoftext|>"


def train(
    corpus: CorpusLike,
    *,
    vocab_size: int = 32_000,
    model: str = "bpe",
    pattern: str = "default",
    special_tokens: Sequence[str] = (END_OF_TEXT,),
    threads: int | None = None,
    progress: Progress | None = None,
) -> Tokenizer:
    """Learn exactly `vocab_size` tokens: the special tokens, the 256 bytes, then the merges.

    `pattern` is a published pattern's name or a regular expression. The first special token ends
    documents. The result is the same on every run and for any number of threads.
    """
    options.check_model(model)
    specials = options.checked_special_tokens(special_tokens)
    vocab_size = options.checked_vocab_size(vocab_size, least=len(specials) + 256)
    threads = thread_count(threads)
    # As in tokenizers, bytes are numbered in the order of their stand-ins.
    tokens = [*specials, *sorted(STAND_INS)]
    unmerged = Spec(
        models.BPE(tuple(tokens), merges=()),
        splitters=options.splitters_for(pattern),
        decoders=(decoders.ByteLevel(),),
    )
    tally = _kernel.WordTally(compile_encoding(unmerged), find_matches)
    size = 0
    for portion in portions(
        as_corpus(corpus), Tokenizer(unmerged), stage="counting", progress=progress
    ):
        tally.add(tuple(portion.texts), threads)
        size += portion.size
    spec = structs.replace(
        unmerged,
        model=_learn(tally, tokens, vocab_size, progress),
        added_tokens=tuple(AddedToken(i, text, special=True) for i, text in enumerate(specials)),
        roles=Roles(eos=specials[0] if specials else None),
    )
    return Tokenizer(spec, {"trained": {"model": model, "pattern": pattern, "corpus_bytes": size}})


def _learn(
    tally: _kernel.WordTally, tokens: list[str], vocab_size: int, progress: Progress | None
) -> models.BPE:
    ids = {token: i for i, token in enumerate(tokens)}
    trainer = _kernel.BpeTrainer(tally, [ids[stand_in] for stand_in in STAND_INS], vocab_size)
    start, merges = len(tokens), []
    while len(tokens) < vocab_size:
        if progress and len(tokens) % 256 == 0:
            progress("merging", len(tokens) - start, vocab_size - start)
        if (best := trainer.best()) is None:
            raise InputError(
                f"The corpus can fill only {len(tokens):,} of the {vocab_size:,} tokens asked for. "
                f"Give more text, or a vocab_size (--vocab-size) of at most {len(tokens)}."
            )
        left, right, _ = best
        # A merge that spells a special token takes that token's id.
        product = ids.setdefault(tokens[left] + tokens[right], len(tokens))
        if product == len(tokens):
            tokens.append(tokens[left] + tokens[right])
        trainer.merge(left, right, product)
        merges.append((left, right))
    if progress:
        progress("merging", vocab_size - start, vocab_size - start)
    return models.BPE(tuple(tokens), tuple(merges))
