"""The report command."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from tokenloom.audit import figures
from tokenloom.cli import options
from tokenloom.cli.corpus_options import MixedCorpusOptions, tell_cleaning
from tokenloom.cli.options import TokenizerOptions, given, option
from tokenloom.cli.progress import progress_bars
from tokenloom.cli.terminal import inert, print_line, print_table, printable, tell
from tokenloom.errors import InputError
from tokenloom.io import Location, require_free_file

if TYPE_CHECKING:
    from tokenloom.audit.report import Report
    from tokenloom.audit.report.page_tables import Measure
    from tokenloom.audit.report.results import Group, TokenizerReport

    # A name, and the group as each tokenizer sees it. A row that only tells of others has none.
    _Row = tuple[str, Sequence[Group]]

_MOST_ROWS = 8
_HEADS = ("Tokens", "Bytes/token", "Tokens/word", "Split", "Unknown", "In bytes", "Lost")
_BITS_HEAD = "Bigram bits/byte (95%)"


def report(
    *,
    source: MixedCorpusOptions,
    tokenizers: Annotated[
        list[str],
        option(
            "-t", "--tokenizer", takes="SOURCE", help="A file, folder or hub id. Repeat to compare."
        ),
    ],
    out: Annotated[
        str | None,
        option("-o", "--out", takes="FILE", help="Write the page, or JSON to a .json file."),
    ] = None,
    worst_words: Annotated[
        str | None,
        option(takes="FILE", help="Write the first tokenizer's worst words, for extend --terms."),
    ] = None,
    by: Annotated[
        str | None,
        option(takes="FIELD", help="Holds a document's source. Default: its CORPUS argument."),
    ] = None,
    context: Annotated[
        int | None, option(takes="N", help="A context window. Default: each tokenizer's own.")
    ] = None,
    price: Annotated[float | None, option(takes="NUMBER", help="Of a million tokens.")] = None,
    width: Annotated[int | None, option(takes="N", help="Of an embedding. Default: 2048.")] = None,
    terms: options.Terms = None,
    term_files: options.TermFiles = None,
    parallel: Annotated[
        bool, option("--parallel", help="Trust that the languages hold the same text.")
    ] = False,
    reference: Annotated[
        str | None, option(takes="LANG", help="To compare translations with. Default: English.")
    ] = None,
    revision: options.Revision = None,
    pattern: options.Pattern = None,
    special_tokens: options.SpecialTokens = None,
    scheduler: options.Scheduler = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Show what tokenizers cost and lose on a corpus, by language, domain and source."""
    from msgspec.structs import replace

    from tokenloom.audit.report import report as measure

    written = [path for path in (out, worst_words) if path is not None]
    _require_room(written, overwrite)
    corpus = source.open()
    terms = options.terms_in(terms, term_files)
    loaded = {t: TokenizerOptions(t, revision, pattern, special_tokens).load() for t in tokenizers}
    chosen = given(by=by, context=context, price=price, width=width, reference=reference)
    for path in written:
        corpus = corpus.apart_from(path)
    with progress_bars() as progress:
        result = measure(
            corpus,
            loaded,
            **chosen,
            scheduler=scheduler,
            threads=threads,
            terms=terms,
            parallel=parallel,
            progress=progress,
        )
    result = replace(result, tokenizer_options=loading_flags(revision, pattern, special_tokens))
    tell_cleaning(corpus)
    if out is not None:
        text = result.to_json() if out.lower().endswith(".json") else result.to_html()
        Location(out).write(text.encode())
    if worst_words is not None:
        words = [word.text for word in result.tokenizers[0].overall.words.worst if word.extendable]
        Location(worst_words).write("".join(f"{word}\n" for word in words).encode())
        if not words:
            tell(f"{worst_words} is empty: extend can add none of the words that are split most.")
    if as_json:
        print_line(result.to_json())
    else:
        _print_report(result)


def loading_flags(
    revision: str | None, pattern: str | None, special_tokens: list[str] | None
) -> tuple[tuple[str, str], ...]:
    """For the findings' commands to repeat."""
    flags = [("--revision", revision), ("--pattern", pattern)]
    flags += [("--special-token", token) for token in special_tokens or ()]
    return tuple((flag, value) for flag, value in flags if value)


def _require_room(paths: list[str], overwrite: bool) -> None:
    files = [Location(path) for path in paths]
    if len({file.resolved().address for file in files}) < len(files):
        raise InputError("-o and --worst-words name the same file. Give each its own.")
    for file in files:
        require_free_file(file, overwrite=overwrite)


def _print_report(result: Report) -> None:
    from tokenloom.audit.report.findings import findings, phrases

    for sentence in result.basis:
        print_line(inert(sentence) + "\n")
    toks = result.tokenizers
    rows = _rows(toks, "script" if result.languages_are_scripts else "language")
    if len(toks) > 1:
        _print_side_by_side(result, rows)
    else:
        print_line(inert(toks[0].name))
        _print_alone(rows)
    if any(group.words.unit == "character" for _, groups in rows for group in groups):
        print_line("* for each character, in scripts without spaces")
    for tok in toks:
        _print_facts(tok, f"{phrases.name(result, tok)}: " * (len(toks) > 1))
    print_line("")
    for finding in findings(result):
        print_line(inert(f"{finding.severity.capitalize()}: {finding.sentence}"))
        if finding.command:
            print_line(inert(f"  {finding.command}"))
    for note in result.notes:
        tell(note)


def _rows(toks: Sequence[TokenizerReport], language: str) -> list[_Row]:
    rows: list[_Row] = [("all", [tok.overall for tok in toks])]
    for kind, field in ((language, "languages"), ("domain", "domains"), ("source", "sources")):
        groups = list(zip(*(getattr(tok, field) for tok in toks), strict=True))
        if len(groups) > 1:
            rows += [(f"{kind} {row[0].name[-30:]}", row) for row in groups[:_MOST_ROWS]]
        if len(groups) > _MOST_ROWS:
            rows.append((f"and {len(groups) - _MOST_ROWS:,} smaller", ()))
    return rows


def _print_alone(rows: list[_Row]) -> None:
    from tokenloom.audit.report.page_tables import BITS

    table = [["", *_HEADS, _BITS_HEAD]]
    for name, groups in rows:
        cells = [*_figures(groups[0]), _written(BITS, groups[0])] if groups else []
        table.append([name, *(cells or [""] * len(table[0][1:]))])
    print_table(table[0], table[1:])


def _print_side_by_side(result: Report, rows: list[_Row]) -> None:
    """A column for each tokenizer: its overall figures, and then the main ones by group."""
    from tokenloom.audit.report import page_tables as tables
    from tokenloom.audit.report.findings import phrases
    from tokenloom.audit.report.screening import comparisons

    (_, overall), *others = rows
    blank = [""] * len(overall)
    table = [
        [measure.title, *(_written(measure, group) for group in overall)]
        for measure in tables.measured(tables.COST_AND_LOSS, overall)
    ]
    for measure in tables.BY_GROUP:
        own: list[list[str]] = []
        has_figures = False
        for name, groups in others:
            if tables.measured([measure], groups) or (own and not groups):
                own.append([f"  {name}", *([_written(measure, g) for g in groups] or blank)])
                has_figures |= any(measure.cell(group).value for group in groups)
        if has_figures:
            table += [["", *blank], [measure.title, *blank], *own]
    names = [printable(phrases.name(result, tok)) for tok in result.tokenizers]
    print_table(["", *names], table)
    print_line("\n".join(["", *comparisons(result.bits_differences, names)]))


def _written(measure: Measure, group: Group) -> str:
    cell = measure.cell(group)
    return f"{cell.text} ({cell.range})" if cell.range else cell.text


def _print_facts(tok: TokenizerReport, name: str) -> None:
    if mix := tok.modalities:
        print_line(
            f"{inert(name)}Tokens by modality: {mix.text_tokens:,} of text, "
            f"{mix.image_tokens:,} of {figures.counted(mix.images, 'image')}, "
            f"{mix.audio_tokens:,} of {figures.counted(mix.sounds, 'sound')}, "
            f"{mix.framing_tokens:,} of BOS or EOS; {mix.total_tokens:,} in all."
        )
    lengths, vocabulary = tok.overall.lengths, tok.vocabulary
    facts = [
        f"Document lengths: median {lengths.p50:,}, 99th percentile {lengths.p99:,}.",
        f"Tokens used: {vocabulary.used:,} of {vocabulary.size:,}.",
    ]
    if tok.overall.price is not None:
        facts.append(f"Price: {figures.money(tok.overall.price)}.")
    if tok.parity:
        facts.append(f"Gini: {tok.parity.gini:.2f}.")
    print_line(inert(name) + " ".join(facts))


def _figures(group: Group) -> list[str]:
    words, loss = group.words, group.loss
    shares = words.split_share, loss.unknown_share, loss.byte_share, loss.lost_share
    return [
        figures.whole(group.tokens),
        figures.decimal(group.bytes_per_token),
        figures.decimal(words.tokens_per_word) + "*" * (words.unit == "character"),
        *map(figures.percent, shares),
    ]
