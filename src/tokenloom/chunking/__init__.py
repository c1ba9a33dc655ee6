"""`chunk`: a text in parts that each fit a number of tokens."""

from tokenloom.arguments import whole_number
from tokenloom.chunking.budget import TokenBudget
from tokenloom.chunking.code import Code
from tokenloom.chunking.cutting import Chunk, Cutter
from tokenloom.chunking.languages import is_code
from tokenloom.errors import InputError
from tokenloom.tokenizer import Tokenizer

__all__ = ["Chunk", "chunk"]


def chunk(
    tok: Tokenizer,
    text: str,
    max_tokens: int,
    *,
    overlap: int = 0,
    language: str | None = None,
    second_tokenizer: Tokenizer | None = None,
) -> list[Chunk]:
    """Chunks that cover `text`, each within `max_tokens` as `tok.count` counts it alone.

    Cuts fall at the largest boundary that fits: of prose and Markdown, or of the programming
    `language`. A chunk repeats up to `overlap` tokens of the one before.
    """
    budget = TokenBudget(tok, second_tokenizer, text, max_tokens)
    overlap = whole_number("overlap", overlap, 0, flag=False)
    if overlap >= budget.room:
        raise InputError(
            f"max_tokens={max_tokens} leaves no room for new text after {overlap} tokens of "
            f"overlap and {budget.limit - budget.room} special tokens. "
            f"Raise max_tokens{', or lower overlap' * bool(overlap)}."
        )
    code = Code(budget, str(language)) if is_code(language) else None
    return Cutter(budget, code, overlap).chunks()
