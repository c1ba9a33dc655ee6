"""The report as one HTML page."""

import functools
import re
from collections.abc import Iterable, Sequence

from tokenloom.audit import figures
from tokenloom.audit.page import charts
from tokenloom.audit.page.charts import Bar, Bars
from tokenloom.audit.page.rendering import render
from tokenloom.audit.report import page_tables as tables
from tokenloom.audit.report import screening
from tokenloom.audit.report.findings import findings, phrases
from tokenloom.audit.report.results import Example, Group, Measurements, TokenizerReport

# Samples weigh far more than figures.
_MOST_SAMPLES = 60
_LEAST_FOR_A_CURVE = 12

# One group, as each tokenizer sees it.
Row = tuple[Group, ...]


def render_page(report: Measurements) -> str:
    toks = report.tokenizers
    kind = "script" if report.languages_are_scripts else "language"
    groups = {
        kind: _rows([tok.languages for tok in toks]),
        "domain": _rows([tok.domains for tok in toks]),
        "source": _rows([tok.sources for tok in toks]),
    }
    names = [phrases.name(report, tok) for tok in toks]
    parity = next((tok.parity for tok in toks if tok.parity), None)
    costs = _parity_bars(toks) if parity else _density_bars(groups[kind])
    return render(
        "report.html",
        report=report,
        toks=toks,
        names=names,
        findings=findings(report),
        kind=kind,
        groups=groups,
        seen={
            name: {row[0].name for row in rows if toks[0].overall.held_out and not row[0].held_out}
            for name, rows in groups.items()
        },
        on_bits=[note for note in report.notes if note.startswith(screening.NOTE)],
        comparisons=screening.comparisons(report.bits_differences, names),
        parity=parity,
        costs=costs,
        cost_curve=_cost_curve(costs, "×" if parity else ""),
        other_costs={name: _density_bars(groups[name]) for name in ("domain", "source")},
        rank_curve=charts.plot(
            [tok.vocabulary.rank_frequency for tok in toks], charts.logarithmic, charts.logarithmic
        ),
        samples=_samples(toks, groups[kind], [name for name, _ in costs.rows]),
        tables=tables,
        split=re.split,
    )


def _rows(groups: Sequence[Sequence[Group]]) -> list[Row]:
    return list(zip(*groups, strict=True))


def _parity_bars(toks: Sequence[TokenizerReport]) -> Bars:
    rows: dict[str, list[Bar | None]] = {}
    for column, tok in enumerate(toks):
        for cost in tok.parity.languages if tok.parity else ():
            loss = _loss(cost.lost_share, cost.unknown_share)
            bar = Bar(cost.ratio, figures.times(cost.ratio), loss)
            rows.setdefault(cost.language, [None] * len(toks))[column] = bar
    return _dearest_first(rows.items())


def _density_bars(rows: Sequence[Row]) -> Bars:
    def bar(group: Group) -> Bar | None:
        if not group.bytes:
            return None
        measured = group.held_out or group
        density = 1000 * measured.tokens / measured.bytes
        loss = _loss(group.loss.lost_share, group.loss.unknown_share)
        return Bar(density, figures.whole(density), loss)

    return _dearest_first((row[0].name, [bar(group) for group in row]) for row in rows)


def _dearest_first(rows: Iterable[tuple[str, list[Bar | None]]]) -> Bars:
    return Bars(sorted(rows, key=lambda row: -max(bar.value if bar else 0 for bar in row[1])))


def _loss(lost: float | None, unknown: float | None) -> str:
    if lost:
        return f"{figures.percent(lost)} lost"
    return f"{figures.percent(unknown)} unk." if unknown else ""


def _cost_curve(costs: Bars, unit: str) -> charts.Plot | None:
    if len(costs.rows) < _LEAST_FOR_A_CURVE:
        return None
    columns = zip(*(bars for _, bars in costs.rows), strict=True)
    series = [list(enumerate(sorted(bar.value for bar in bars if bar), 1)) for bars in columns]
    return charts.plot(series, charts.linear, functools.partial(charts.linear, unit=unit))


def _samples(
    toks: Sequence[TokenizerReport], rows: Sequence[Row], dearest_first: Sequence[str]
) -> list[tuple[str, list[Example | None]]]:
    """The dearest group, the one that loses most and the largest, then the next of each."""
    shown = {row[0].name: row for row in rows if any(group.example for group in row)}

    def loss(name: str) -> float:
        return max(group.loss.lost_share or 0 for group in shown[name])

    reference = [tok.parity.reference for tok in toks[:1] if tok.parity]
    orders = (
        dearest_first,
        sorted(filter(loss, shown), key=loss, reverse=True),
        [*reference, *shown],
    )
    turns = sorted((turn, at, name) for at, o in enumerate(orders) for turn, name in enumerate(o))
    chosen = list(dict.fromkeys(name for *_, name in turns if name in shown))[:_MOST_SAMPLES]
    return [(name, [group.example for group in shown[name]]) for name in chosen]
