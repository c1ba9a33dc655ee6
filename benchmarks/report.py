"""Results as Markdown."""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from libraries import OURS, PEERS, REFERENCE
from measure import TASKS

# One task on one tokenizer, corpus and number of cores, as results.json holds it.
Cell = dict[str, Any]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def on_cores(count: int) -> str:
    return "1 core" if count == 1 else f"{count} cores"


def speed(cell: Cell, library: str) -> float:
    return float(statistics.median(cell["libraries"][library]["speeds"]))


def mark(cell: Cell, library: str) -> str:
    return "" if cell["libraries"][library]["same_ids"] else "*"


def fastest_peer(cell: Cell) -> str:
    peers = [peer for peer in PEERS if peer in cell["libraries"]]
    return max(peers, key=lambda peer: speed(cell, peer))


def lead(cell: Cell) -> float:
    return speed(cell, OURS) / speed(cell, fastest_peer(cell))


def markdown(results: dict[str, Any]) -> str:
    groups: dict[tuple[str, int], list[Cell]] = {}
    for cell in results["cells"]:
        groups.setdefault((cell["task"], cell["cores"]), []).append(cell)
    versions = dict.fromkeys(
        f"{PEERS[name].package if name in PEERS else OURS} {entry['version']}"
        for cell in results["cells"]
        for name, entry in cell["libraries"].items()
    )
    sizes = (f"{name} {figure(size / 1e6)} MB" for name, size in results["corpora"].items())
    opening = (
        f"- Machine: {results['machine']}\n"
        f"- Libraries: {', '.join(versions)}\n"
        f"- Corpora: {', '.join(sizes)}\n\n"
        f"A `*` marks ids that differ from those of {REFERENCE}. A dash marks a library that could "
        "not run; results.json says why. The ratio is tokenloom's to the fastest peer."
    )
    return "\n\n".join([opening, *map(_section, groups.values())]) + "\n"


def _section(cells: list[Cell]) -> str:
    task, leads = cells[0]["task"], list(map(lead, cells))
    names = [name for name in (OURS, *PEERS) if any(name in cell["libraries"] for cell in cells)]
    labels = ["tokenizer"] if task.endswith("load") else ["tokenizer", "corpus"]
    rows = [
        [*(cell[label] for label in labels), f"{lead(cell):.2f}", *(_entry(cell, n) for n in names)]
        for cell in cells
    ]
    return (
        f"## {task}, {on_cores(cells[0]['cores'])}\n\n"
        f"{'Starts' if task.endswith('load') else 'MB of text'} a second: {TASKS[task]}. "
        f"The ratios' geometric mean is {statistics.geometric_mean(leads):.2f}, "
        f"and the worst is {min(leads):.2f}.\n\n"
    ) + table([*map(str.title, labels), "Ratio", *names], rows)


def _entry(cell: Cell, library: str) -> str:
    if library not in cell["libraries"]:
        return "–"
    return figure(speed(cell, library)) + mark(cell, library).replace("*", r"\*")
