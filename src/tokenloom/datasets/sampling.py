"""What sampled encodings need of a corpus, in a build or in batches."""

from collections.abc import Sequence

from tokenloom import _kernel
from tokenloom.errors import InputError
from tokenloom.pipeline import Corpus
from tokenloom.tokenizer import Tokenizer, engine
from tokenloom.tokenizer.engine.sampling import Sampling, require_sampler
from tokenloom.tokenizer.spec import Spec


def sampling_for(
    corpus: Corpus, spec: Spec, dropout: float | None, seed: int | None
) -> Sampling | None:
    if sampling := Sampling.of(dropout, seed):
        require_sampler(spec)
        if corpus.chat or corpus.options.mixed:
            kind = "chats" if corpus.chat else "mixed records"
            raise InputError(f"dropout (--dropout) is for text, and not for {kind}. Leave it out.")
    return sampling


def own_ids(
    tok: Tokenizer, texts: Sequence[str | bytes], sampling: Sampling | None, threads: int | None
) -> engine.Batch:
    """Without framing."""
    if sampling:
        # A reader may give either type, and a long text's seams are found by its length.
        long = _kernel.LONG_TEXT
        texts = [t.decode() if isinstance(t, bytes) and len(t) > long else t for t in texts]
    return tok.engine.encode_batch(tuple(texts), False, False, threads, sampling)
