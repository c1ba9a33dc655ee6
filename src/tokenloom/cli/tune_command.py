"""The command `tune`."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

from tokenloom.cli import options, training_options
from tokenloom.cli.corpus_options import CorpusOptions, tell_cleaning
from tokenloom.cli.options import given, option
from tokenloom.cli.progress import progress_bars
from tokenloom.cli.saving import tokenizer_facts
from tokenloom.cli.terminal import print_json, print_line, print_rows, print_table, printable
from tokenloom.errors import InputError
from tokenloom.io import shown

if TYPE_CHECKING:
    from tokenloom.audit.tuning.results import Candidate, Tuning


@dataclass(frozen=True)
class _FixedOptions(training_options.TrainingOptions):
    """Those that every candidate has. A class variable is no field, and so no flag."""

    model: ClassVar[None] = None  # type: ignore[misc]
    pattern: ClassVar[None] = None  # type: ignore[misc]
    digits: ClassVar[None] = None  # type: ignore[misc]
    superwords: ClassVar[None] = None  # type: ignore[misc]
    trace: ClassVar[bool] = False  # type: ignore[misc]


def tune(
    out: options.Out,
    *,
    vocab_size: Annotated[
        list[str] | None, option(takes="N,...", help="Default: five that the sample can fill.")
    ] = None,
    model: Annotated[
        list[str] | None, option(takes="NAME,...", help="Default: bpe,unigram. Also char-bpe.")
    ] = None,
    pattern: Annotated[
        list[str] | None,
        option(takes="NAME,...|REGEX", help="Default: default,code,o200k,gpt2."),
    ] = None,
    digits: Annotated[
        list[str] | None,
        option(takes="NAME,...", help="Default: pattern,single,three-right. Also three."),
    ] = None,
    superwords: Annotated[
        list[str] | None, option(takes="SHARE,...", help="Default: 0,0.2.")
    ] = None,
    seconds: Annotated[float | None, option(takes="N", help="The budget. Default: 120.")] = None,
    sample_mb: Annotated[
        float | None, option(takes="N", help="The sample's size. Default: to suit --seconds.")
    ] = None,
    held_out: Annotated[
        list[str] | None,
        option(takes="CORPUS", help="Text to judge on. Default: a tenth of the sample."),
    ] = None,
    translations: Annotated[
        list[str] | None,
        option(takes="CORPUS", help="The same text in each language, to measure fairness on."),
    ] = None,
    width: training_options.Width = None,
    fixed: _FixedOptions,
    source: CorpusOptions,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Search for the tokenizer that suits a corpus best.

    Trains candidates on a sample within a time budget, and saves the recommended one in FOLDER with
    recipe.toml, which trains it in full. One value fixes an option, and several narrow the search.
    """
    from tokenloom.audit import tuning
    from tokenloom.audit.tuning.recipes import RECIPE_FILE
    from tokenloom.audit.tuning.results import output
    from tokenloom.io.work_folder import staged

    corpus = source.open().apart_from(out)
    chosen = fixed.keywords(source) | given(
        vocab_size=vocab_size and training_options.sizes_in(vocab_size),
        model=model and _values(model),
        pattern=pattern and [each for one in pattern for each in _patterns(one)],
        digits=digits and _values(digits),
        superwords=superwords and list(map(_share, _values(superwords))),
        seconds=seconds,
        sample_mb=sample_mb,
        held_out=source.open_alike(held_out),
        translations=source.open_alike(translations),
        width=width,
    )
    with staged(output(out, overwrite)) as aside, progress_bars() as progress:
        result = tuning.tune(corpus, **chosen, threads=threads, progress=progress)
        result.write(aside, out, result.recommended)
    tell_cleaning(corpus)
    recipe = os.path.join(shown(out), RECIPE_FILE)
    if as_json:
        print_json(result.to_dict() | tokenizer_facts(result.best, out) | {"recipe": recipe})
        return
    _print_candidates(result, "for the same text" if translations else "for each byte")
    print_rows(
        {
            "Tokenizer": f"{shown(out)}, trained on the sample",
            "Train it in full": f"tokenloom run --config {shlex.quote(recipe)}",
        }
    )


def _values(flags: list[str]) -> list[str]:
    return [value.strip() for flag in flags for value in flag.split(",")]


def _patterns(flag: str) -> list[str]:
    """A regular expression may hold commas of its own."""
    names = _values([flag])
    return names if all(name.replace(".", "").isalnum() for name in names) else [flag]


def _share(value: str) -> float:
    try:
        return float(value)
    except ValueError:
        raise InputError(f"--superwords holds {value!r:.80}. Write it as in 0,0.2.") from None


def _print_candidates(result: Tuning, basis: str) -> None:
    from tokenloom.audit import figures

    chosen, fewest = result.recommended, result.candidates[0].bits_per_byte.value

    def row(each: Candidate) -> list[str]:
        value, low, high = each.behind
        spread = "" if low is None or high is None else f" ±{(high - low) / 2 / fewest:.1%}"
        return [
            f"{'*' if each is chosen else '=' if each.tied else ' '} {each.name}",
            f"{each.tokens:,}",
            f"{each.bytes_per_token:.2f}",
            f"{each.bits_per_byte.value:.4f}",
            f"{value / fewest:.1%}{spread}" if value else figures.MISSING,
            f"{each.disparity:.2f}×" if each.disparity else figures.MISSING,
            f"{each.embedding_parameters / 1e6:,.1f}M",
        ]

    heads = "  Candidate", "Tokens", "Bytes/token", "Bits/byte", "Behind", "Disparity", "Embedding"
    print_table(heads, map(row, result.candidates))
    lines = [
        "",
        f"Trained on {figures.size(result.sample_bytes)}, and measured on "
        f"{figures.size(result.held_out_bytes)} of other text, in {result.seconds:.0f} s.",
        "* is recommended, and = ties for the fewest bits. The bits are a bigram model's, which "
        "screens tokenizers and is no proof of a better model.",
    ]
    if languages := chosen.languages:
        cheapest, *_, dearest = sorted(languages, key=languages.__getitem__)
        lines.append(
            f"Disparity is the dearest language's tokens {basis}, over the cheapest's: "
            f"{dearest} over {cheapest} for *."
        )
    lines += ["", f"Recommended: {chosen.name}", result.reason, *result.notes]
    for why in dict.fromkeys(result.left_out.values()):
        names = "; ".join(name for name, own in result.left_out.items() if own == why)
        lines.append(f"Not measured: {names}. {why}")
    print_line("\n".join(map(printable, lines)) + "\n")
