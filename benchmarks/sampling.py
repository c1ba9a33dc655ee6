"""Sampled encodings against the reference library: tokens gained, and speed on one core.

python benchmarks/sampling.py CORPUS FILE...   # each a tokenizer.json with BPE, or a .model
"""

import math
import os
import sys
import time
from functools import partial

os.environ["TOKENIZERS_PARALLELISM"] = "false"

import sentencepiece
import tokenizers

import tokenloom as tl

DROPOUT = 0.1


def reference(file, tok):
    if file.endswith(".json"):
        oracle = tokenizers.Tokenizer.from_file(file)
        oracle.model.dropout = DROPOUT
        return partial(oracle.encode_batch_fast, add_special_tokens=False)
    alpha = DROPOUT if tok.spec.model.algorithm == "bpe" else -math.log(DROPOUT) / 10
    oracle = sentencepiece.SentencePieceProcessor(model_file=file)
    return partial(oracle.encode, enable_sampling=True, alpha=alpha, nbest_size=-1, num_threads=1)


def main(corpus, *files):
    texts = list(tl.Corpus(corpus))
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    for file in files:
        tok = tl.load(file)
        encode = partial(tok.encode_batch, add_special_tokens=False, threads=1)
        plain, ours = len(encode(texts).ids), partial(encode, dropout=DROPOUT, seed=1)
        for name, sample in (("tokenloom", ours), ("reference", reference(file, tok))):
            sample(texts[:1])
            start = time.process_time()
            rows = sample(texts)
            speed = megabytes / (time.process_time() - start)
            print(f"{file} {name}: {sum(map(len, rows)) / plain - 1:+.1%} tokens, {speed:.1f} MB/s")


if __name__ == "__main__":
    main(*sys.argv[1:])
