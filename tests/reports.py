"""Reports written by hand. Each part is healthy, except in the fields that a test names."""

from msgspec.structs import replace

from tokenloom.audit.report import Report, results
from tokenloom.audit.report.findings import RULES


def loss(**changes):
    return replace(results.Loss(0, 0.0, 0, 0.0, 0, 0.0, 0.0), **changes)


def words(*worst):
    return results.Words("word", 16_000, 1.25, 0.2, worst)


def lengths(**changes):
    return replace(results.Lengths(200.0, 180, 350, 480, 500, None), **changes)


def example(*texts, decoded=None):
    pieces = (results.Piece(text, (number,)) for number, text in enumerate(texts))
    return results.Example(tuple(pieces), decoded)


def group(name="all", **changes):
    healthy = results.Group(
        name=name,
        documents=100,
        bytes=80_000,
        tokens=20_000,
        bytes_per_token=4.0,
        price=None,
        loss=loss(),
        words=words(),
        lengths=lengths(),
        usage=results.Usage(800, 8.5, 0.6, 0.01),
        sampled_bytes=80_000,
        example=example("Some", " text"),
    )
    return replace(healthy, **changes)


def vocabulary(**changes):
    curve = ((1, 900), (10, 120), (800, 1))
    healthy = results.Vocabulary(1000, 800, 200, 50, 0, curve, *[()] * 7, 2_048_000)
    return replace(healthy, **changes)


def parity(ratios):
    dearest_first = sorted((ratios | {"en": 1.0}).items(), key=lambda item: -item[1])
    costs = tuple(
        results.LanguageCost(language, 10, int(1000 * ratio), 1000, ratio, 0.0, 0.0)
        for language, ratio in dearest_first
    )
    return results.Parity("en", 0.2, costs, (), False)


def code(**changes):
    healthy = results.Code(10, 8000, 1.5, 0.3, 0.05, 1.0, 0.05, True, example("x", " =", " 1"))
    return replace(healthy, **changes)


def tokenizer(name="base", **changes):
    healthy = results.TokenizerReport(
        name, "0" * 64, None, group(), (group("en"),), (), (), vocabulary(), (), None, None, None
    )
    remedy = results.Remedy("Add tokens", "extend", ("--new-tokens", "40"), "extended", "learned")
    return replace(healthy, **{"remedies": {rule.kind: remedy for rule in RULES}} | changes)


def report(*tokenizers, **changes):
    healthy = Report(("corpus.jsonl",), 100, 80_000, False, None, 2048, tokenizers, ())
    return replace(healthy, **changes)
