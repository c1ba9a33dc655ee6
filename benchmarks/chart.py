"""Draw tokenloom beside the fastest peer, from compare.py's results, as an SVG."""

import argparse
import json
from collections.abc import Iterator
from html import escape
from pathlib import Path

import report
from libraries import OURS, REFERENCE
from measure import TASKS

# These read on white and on near-black alike. A page's theme need not be the one that a media
# query inside an image would see.
INK, OUR_COLOUR, PEER_COLOUR = "#727b86", "#2f81f7", "#9198a1"
TOP, ROW, BAR, PANEL = 56, 42, 14, 240
# At a font size of 12, at most.
CHARACTER = 8


def text(x: float, y: float, content: str, colour: str = INK, weight: int = 400) -> str:
    style = f'fill="{colour}" font-weight="{weight}"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def label(cell: report.Cell, library: str) -> str:
    return f"{report.figure(report.speed(cell, library))} {library}{report.mark(cell, library)}"


def bars(cell: report.Cell, x: float, y: float, scale: float) -> Iterator[str]:
    for library, fill, ink in (
        (OURS, OUR_COLOUR, OUR_COLOUR),
        (report.fastest_peer(cell), PEER_COLOUR, INK),
    ):
        width = report.speed(cell, library) * scale
        yield f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR}" rx="2" fill="{fill}"/>'
        yield text(x + width + 5, y + BAR - 3, label(cell, library), ink)
        y += BAR + 2


def draw(cells: list[report.Cell]) -> str:
    tokenizers = list(dict.fromkeys(cell["tokenizer"] for cell in cells))
    corpora = list(dict.fromkeys(cell["corpus"] for cell in cells))
    shown = [(cell, name) for cell in cells for name in (OURS, report.fastest_peer(cell))]
    # One scale for all panels: the largest that leaves every label room.
    scale = min(
        (PANEL - CHARACTER * len(label(cell, name))) / report.speed(cell, name)
        for cell, name in shown
    )
    task, cores = cells[0]["task"], report.on_cores(cells[0]["cores"])
    unit = "Starts" if task.endswith("load") else "MB"
    title = f"{unit} a second on {cores}, beside the fastest peer: {TASKS[task]}"
    left = CHARACTER * max(map(len, tokenizers)) + 16
    width = max(left + PANEL * len(corpora), (CHARACTER - 1) * len(title))
    height = TOP + ROW * len(tokenizers)

    parts = [text(0, 16, title)]
    for column, corpus in enumerate(corpora):
        parts.append(text(left + PANEL * column, TOP - 10, corpus, weight=600))
    for row, tokenizer in enumerate(tokenizers):
        parts.append(text(0, TOP + ROW * row + BAR + 5, tokenizer, weight=600))
    for cell in cells:
        x = left + PANEL * corpora.index(cell["corpus"])
        parts += bars(cell, x, TOP + ROW * tokenizers.index(cell["tokenizer"]), scale)
    if any(report.mark(cell, name) for cell, name in shown):
        parts.append(text(0, height + 10, f"* Its ids differ from those of {REFERENCE}."))
        height += 16
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" font-size="12">'
    )
    return "\n".join([opening, f"<title>{escape(title)}</title>", *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a results.json")
    parser.add_argument("-o", "--out", type=Path, required=True, help="the SVG file to write")
    parser.add_argument("--task", choices=TASKS, default="batch")
    parser.add_argument("--cores", type=int, default=1)
    options = parser.parse_args()
    cells = [
        cell
        for cell in json.loads(options.results.read_bytes())["cells"]
        if (cell["task"], cell["cores"]) == (options.task, options.cores)
    ]
    if not cells:
        cores = report.on_cores(options.cores)
        parser.error(f"{options.results} has no {options.task} on {cores}. See --task and --cores.")
    options.out.write_text(draw(cells), "utf-8")


if __name__ == "__main__":
    main()
