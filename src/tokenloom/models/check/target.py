"""Whether another engine will give a tokenizer's ids."""

from collections.abc import Iterator
from typing import Literal

from tokenloom.errors import UnsupportedError
from tokenloom.models.check.results import Finding, error, warning
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.converting import verified
from tokenloom.tokenizer.formats.exporting import Kind

Target = Literal["llama.cpp", "tiktoken", "sentencepiece"]
# The format that each engine reads.
TARGETS: dict[Target, Kind] = {
    "llama.cpp": "gguf",
    "tiktoken": "tiktoken",
    "sentencepiece": "sentencepiece",
}


def target_findings(tok: Tokenizer, target: Target) -> Iterator[Finding]:
    try:
        exported = verified(tok, TARGETS[target])
    except UnsupportedError as refusal:
        problem, _, remedy = str(refusal).rpartition(". ")
        yield error("target", f"{target} cannot give this tokenizer's ids. {problem}.", remedy)
        return
    for departure in exported.departures:
        yield warning(
            "target",
            f"{target} gives other ids for some text. {departure}",
            "It does so for published models of this kind too. If such text matters, send it ids.",
        )
    if "framing" in exported.left_out:
        yield warning(
            "target",
            f"{target} will not put this tokenizer's special tokens around a text.",
            "Add their ids in the program that calls it.",
        )
