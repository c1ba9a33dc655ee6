"""How often `drift` alarms on windows of one source, and on windows with a tenth of another.

    python benchmarks/drift.py english.jsonl code.jsonl multilingual.jsonl -t openai-community/gpt2

The files are JSON Lines with the fields text and lang, and the last must hold Thai ("th"). They
make the sources english, code, multilingual and mix (all three), which leave Thai out, and "with
thai", which is multilingual with it. Windows are drawn at random, with a new baseline for every
ten, and share no document with it. "in order" takes a file's later windows against its first half.
"""

import argparse
import json
import logging
import time

import numpy as np
from inputs import named, positive

import tokenloom as tl
from tokenloom.profiles.counts import Accumulator
from tokenloom.profiles.profile import Profile
from tokenloom.profiles.scripts import token_scripts

LARGE, WINDOW = 2000, 200
WINDOWS_PER_BASELINE = 10
PROMPT_CHARACTERS = 100


class Documents:
    """Encoded once, so that a trial only counts."""

    def __init__(self, tok, texts):
        self.fingerprint, self.scripts = tok.fingerprint, token_scripts(tok)
        self.batch = tok.encode_batch(texts, add_special_tokens=False)

    def profile(self, rows):
        accumulator, documents = Accumulator(self.scripts), [self.batch[row] for row in rows]
        accumulator.add(np.concatenate(documents), np.cumsum([0, *map(len, documents)]))
        return Profile(self.fingerprint, accumulator.counts())


def alarms(documents, source, intruders, sizes, trials):
    """Alarms on unchanged windows, and then with a tenth replaced by each kind of intruder."""
    random, (baseline_size, size) = np.random.default_rng(0), sizes
    counts = np.zeros(1 + len(intruders), int)
    for trial in range(trials):
        if trial % WINDOWS_PER_BASELINE == 0:
            taken, rest = np.split(random.permutation(source), [baseline_size])
            baseline = documents.profile(taken)
        windows = [window := random.choice(rest, size, False)]
        for pool in intruders:
            unused = np.setdiff1d(pool, np.r_[window, taken])
            windows.append(np.r_[window[size // 10 :], random.choice(unused, size // 10, False)])
        counts += [tl.drift(baseline, documents.profile(rows)).drifted for rows in windows]
    return counts.tolist()


def alarms_in_order(documents, source):
    windows = [source[at : at + WINDOW] for at in range(0, len(source) - WINDOW + 1, WINDOW)]
    profiles = list(map(documents.profile, windows))
    baseline, later = profiles[: len(profiles) // 2], profiles[len(profiles) // 2 :]
    baseline = tl.profile(baseline)
    return f"{sum(tl.drift(baseline, window).drifted for window in later)} of {len(later)}"


def counting_cost(documents):
    accumulator, batch = Accumulator(documents.scripts), documents.batch
    start = time.process_time()
    accumulator.add(batch.ids, batch.bounds)
    return (time.process_time() - start) / len(batch.ids) * 1e9


def read(path):
    corpus = tl.Corpus(path)
    return list(corpus), [lang for batch in corpus.batches(label="lang") for lang in batch.labels]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("english", "code", "multilingual"):
        parser.add_argument(name)
    parser.add_argument("-t", "--tokenizer", action="append", type=named, required=True)
    parser.add_argument("--windows", type=positive, default=100, help="default: %(default)s")
    options = parser.parse_args()
    logging.getLogger("tokenloom").setLevel(logging.ERROR)
    texts, languages, sources = [], [], {}
    for name in ("english", "code", "multilingual"):
        more, labels = read(getattr(options, name))
        sources[name] = np.arange(len(texts), len(texts) + len(more))
        texts, languages = texts + more, languages + labels
    thai, everything = np.flatnonzero(np.array(languages) == "th"), np.arange(len(texts))
    sources = {
        name: np.setdiff1d(rows, thai) for name, rows in (sources | {"mix": everything}).items()
    }
    sources["with thai"] = np.union1d(sources["multilingual"], thai)
    prompts = [text[len(text) // 2 :][:PROMPT_CHARACTERS] for text in texts]
    cases = [("documents", name, (size, WINDOW)) for name in sources for size in (LARGE, WINDOW)]
    cases += [("documents", "mix", (LARGE, 50)), ("prompts", "mix", (LARGE, WINDOW))]
    for tokenizer, location in options.tokenizer:
        tok = tl.load(location)
        encoded = {"documents": Documents(tok, texts), "prompts": Documents(tok, prompts)}
        cost = counting_cost(encoded["documents"])
        print(f"{tokenizer}: counting takes {cost:.1f} ns an id. Alarms in {options.windows}:")
        for kind, name, sizes in cases:
            intruders = {"thai": thai} | ({"code": sources["code"]} if name == "english" else {})
            counts = alarms(
                encoded[kind], sources[name], intruders.values(), sizes, options.windows
            )
            result = json.dumps(dict(zip(["same", *intruders], counts, strict=True)))
            print(f"  {kind:9} {name:12} baseline {sizes[0]:4} window {sizes[1]:4}", result)
        for name in ("english", "code", "multilingual"):
            print(f"  in order  {name:12}", alarms_in_order(encoded["documents"], sources[name]))


if __name__ == "__main__":
    main()
