"""How well the bigram figure and compression each predict a transformer's bits per byte.

python benchmarks/predicting.py CORPUS... [--megabytes 4]

One small transformer is trained for each tokenizer. All see the same passages in the same order,
so they have equal bytes, steps and context in text. The held-out passages are from other documents.
"""

import argparse
import itertools
import random
import time

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import tokenloom as tl
from tokenloom.audit.bigrams import held_out_bits

PASSAGE, BATCH, HELD_OUT = 384, 16, 1000
WIDTH, LAYERS, HEADS, SLICE = 96, 2, 3, 128
BASE = "bpe 4,096"
TOKENIZERS = {
    BASE: {},
    "unigram 4,096": {"model": "unigram"},
    "bpe 4,096, superwords 0.2": {"superwords": 0.2},
    "bpe 1,024": {"vocab_size": 1024},
    "bpe 4,096, cut every 6 characters": {"pattern": r"[\s\S]{1,6}"},
    "bpe 4,096, pattern code": {"pattern": "code"},
    "bpe 12,288": {"vocab_size": 12_288},
    "bpe 4,096, pattern gpt2, single digits": {"pattern": "gpt2", "digits": "single"},
    "unigram 1,024": {"model": "unigram", "vocab_size": 1024},
    "bpe 4,096, superwords 0.6": {"superwords": 0.6},
}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        shapes = ((1, 3), (1, 1), (1, 4), (4, 1))
        self.qkv, self.out, self.up, self.down = (
            nn.Linear(WIDTH * a, WIDTH * b, bias=False) for a, b in shapes
        )

    def forward(self, x, distances):
        q, k, v = self.qkv(normed(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = (q / q.shape[-1] ** 0.5 @ k.mT).add_(distances).softmax(-1) @ v
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.down(self.up(normed(x)).relu())


class Transformer(nn.Module):
    """Positions are ALiBi's slopes, which need no learning. Id 0 starts a passage and pads it."""

    def __init__(self, vocab_size):
        super().__init__()
        self.rows = nn.Embedding(vocab_size, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, vocab_size, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, passages):
        """The last state before each token, and that token. Zeros fill the last slice."""
        # Few shapes mean few kernels to compile.
        length = -(-max(map(len, passages)) // 16) * 16
        ids = torch.tensor(np.stack([np.pad(p, (1, length - len(p))) for p in passages])).long()
        back = torch.arange(length)[:, None] - torch.arange(length)
        slopes = 0.25 ** torch.arange(HEADS)[None, :, None, None] / 2
        distances = (-slopes * back).masked_fill(back < 0, -torch.inf)
        with torch.autocast("cpu", torch.bfloat16):
            x = self.rows(ids[:, :-1])
            for block in self.blocks:
                x = block(x, distances.bfloat16())
        targets = ids[:, 1:].flatten()
        kept = (targets == 0).argsort(stable=True)[: -(-sum(map(len, passages)) // SLICE) * SLICE]
        return normed(x).flatten(0, 1).index_select(0, kept), targets[kept]

    def learn(self, passages):
        """Cross-entropy's gradient by hand, in slices that stay in the cache, is twice as fast."""
        states, targets = self(passages)
        with torch.no_grad():
            head, back = self.head.weight.bfloat16(), []
            self.head.weight.grad = torch.zeros_like(self.head.weight)
            for x, wanted in zip(states.bfloat16().split(SLICE), targets.split(SLICE), strict=True):
                errors = (x @ head.T).softmax(-1)
                errors[torch.arange(len(x)), wanted] -= 1
                errors[int(wanted.count_nonzero()) :] = 0
                back.append(errors @ head)
                self.head.weight.grad += errors.T @ x
        states.backward(torch.cat(back).float())

    @torch.no_grad()
    def nats(self, passages):
        states, targets = self(passages)
        logits = self.head(states)
        return functional.cross_entropy(logits, targets, ignore_index=0, reduction="sum").item()


def normed(x):
    return functional.layer_norm(x, (WIDTH,))


def batches(encoded):
    passages = list(encoded)
    return [passages[start : start + BATCH] for start in range(0, len(passages), BATCH)]


def transformer_bits(train, test, vocab_size, seed):
    torch.manual_seed(seed)
    model, steps = Transformer(vocab_size), batches(train)
    random.Random(seed).shuffle(steps)
    tables = [{"params": [model.rows.weight], "lr": 0.15}, {"params": [model.head.weight]}]
    optimizers = [
        torch.optim.Adam(tables, lr=0.008, betas=(0.8, 0.99), fused=True),
        torch.optim.Muon(model.blocks.parameters(), lr=0.015, weight_decay=0),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / 20, 1, 2 * (1 - step / len(steps)))
        )
        for optimizer in optimizers
    ]
    for passages in steps:
        model.zero_grad()
        model.learn(passages)
        for stepped in (*optimizers, *schedules):
            stepped.step()
    return sum(map(model.nats, batches(test))) / np.log(2)


def passages_of(documents, count):
    """Cut before a space where there is one, so that no tokenizer starts inside a word."""
    passages = []
    for text in documents:
        start = 0
        while start + PASSAGE < len(text):
            end = text.rfind(" ", start + PASSAGE // 2, start + PASSAGE)
            passages.append(text[start : (start := end if end > 0 else start + PASSAGE)])
    if len(passages) < count:
        raise SystemExit("The corpus is too small. Give more text, or fewer --megabytes.")
    return random.Random(0).sample(passages, count)


def agreement(figures, truth):
    """Spearman's correlation, and the pairs of tokenizers that are put in the right order."""
    ranks = np.argsort(np.argsort([figures, truth]))
    pairs = list(itertools.combinations(ranks.T, 2))
    right = sum(np.prod(first - second) > 0 for first, second in pairs)
    return f"rank correlation {np.corrcoef(ranks)[0, 1]:.2f}, {right} of {len(pairs)} pairs"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="+")
    parser.add_argument("--megabytes", type=float, default=4, help="of text for each model")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    documents = list(tl.Corpus(arguments.corpus))
    random.Random(0).shuffle(documents)
    held = len(documents) // 10
    train = passages_of(documents[held:], int(arguments.megabytes * 1e6 / PASSAGE))
    test = passages_of(documents[:held], HELD_OUT)
    size = len("".join(test).encode())
    print(f"{len(''.join(train).encode()):,} bytes to train on, and {size:,} held out.\n")
    print("| Tokenizer | Seed | Bytes a token | Bigram | Transformer | Seconds |")
    print("|---|--:|--:|--:|--:|--:|")
    runs, rows = [(name, 0) for name in TOKENIZERS], []
    runs.insert(4, (BASE, 1))
    for name, seed in runs:
        start = time.process_time()
        tok = tl.train(
            tl.Corpus.from_texts(train), **{"vocab_size": 4096} | TOKENIZERS[name], threads=1
        )
        seen, unseen = (tok.encode_batch(texts, threads=1) for texts in (train, test))
        bigram = held_out_bits(seen, unseen, tok.vocab_size).sum() / size
        truth = transformer_bits(seen, unseen, tok.vocab_size, seed) / size
        figures = f"{size / len(unseen.ids):.3f} | {bigram:.4f} | {truth:.4f}"
        print(f"| {name} | {seed} | {figures} | {time.process_time() - start:.0f} |", flush=True)
        if not seed:
            rows.append((tok.vocab_size, len(unseen.ids), bigram, truth))
    for title, chosen in (("All", rows), ("Of one size", [r for r in rows if r[0] == 4096])):
        _, tokens, bigram, truth = zip(*chosen, strict=True)
        print(f"\n{title}\n  bigram: {agreement(bigram, truth)}")
        print(f"  compression: {agreement(tokens, truth)}")


if __name__ == "__main__":
    main()
