"""Time Encoder.embed against sentence-transformers, on passages of mixed length."""

import argparse
import random
import statistics
import time

import inputs
from report import table

import tokenloom


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("corpus")
    add("--model", default="Xenova/all-MiniLM-L6-v2", help="the ONNX export")
    add("--original", default="sentence-transformers/all-MiniLM-L6-v2", help="its source")
    add("--texts", type=inputs.positive, default=256, help="in a round (default: 256)")
    add("--rounds", type=inputs.positive, default=1, help="to take the median of (default: 1)")
    inputs.add_corpus_options(parser)
    parser.set_defaults(megabytes=5)
    return parser.parse_args()


def passages(documents: list[str], count: int) -> list[str]:
    """Starts of documents, from 20 to 1,500 characters, evenly on a logarithmic scale."""
    chance = random.Random(1)
    return [chance.choice(documents)[: int(20 * 75 ** chance.random())] for _ in range(count)]


def main() -> None:
    options = parse_options()
    from sentence_transformers import SentenceTransformer

    texts = passages(inputs.read_documents(options.corpus, options), options.texts)
    rival = SentenceTransformer(options.original, device="cpu")
    encoder = tokenloom.Encoder(options.model, pooling="mean", max_tokens=rival.max_seq_length)
    calls = {
        "tokenloom": lambda texts: encoder.embed(texts, truncate=True),
        "sentence-transformers": rival.encode,
        "sentence-transformers, batches of 8": lambda texts: rival.encode(texts, batch_size=8),
    }
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    vectors = {name: call(texts[:8]) for name, call in calls.items()}
    for _ in range(options.rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            vectors[name] = call(texts)
            seconds[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    rows = [
        (
            name,
            f"{len(texts) / median:.1f}",
            f"{median / medians['tokenloom']:.2f}",
            f"{(vectors[name] * vectors['tokenloom']).sum(axis=1).min():.6f}",
        )
        for name, median in medians.items()
    ]
    print(table(("Library", "Texts/s", "Time over ours", "Least cosine with ours"), rows))
    stats = encoder.stats
    print(
        f"\nOurs in all: {stats.tokens / stats.texts:.0f} tokens a text, tokenizer "
        f"{stats.tokenizer_seconds:.3f} s, encoder {stats.encoder_seconds:.1f} s, padding "
        f"{stats.padding_share:.1%}"
    )


if __name__ == "__main__":
    main()
