"""From a file's spellings to a model's tables of tokens and merges."""

from collections.abc import Callable, Mapping, Sequence

import msgspec

from tokenloom import _kernel
from tokenloom.tokenizer.spec.validation import check_id, invalid


def token_table(ids: Mapping[str, int], field: str) -> tuple[str | None, ...]:
    if not ids:
        return ()
    # Checked first, so that an absurd id cannot claim the memory.
    check_id(min(ids.values()), field)
    check_id(largest := max(ids.values()), field)
    tokens: list[str | None] = [None] * (largest + 1)
    for token, number in ids.items():
        if tokens[number] is not None:
            raise invalid(field, f"{tokens[number]!r:.80} and {token!r:.80} share the id {number}")
        tokens[number] = token
    return tuple(tokens)


def regular_merges(
    rows: bytes | msgspec.Raw, tokens: Sequence[str | None]
) -> tuple[tuple[int, int], ...] | None:
    """Straight from a JSON array. None if it may have a fault, a comment or a repeat."""
    # Only a token that starts like a comment could let one pass for a merge.
    if "#version" in " ".join(filter(None, tokens)):
        return None
    return _kernel.pair_ids(tokens, memoryview(rows))


def merge_table(
    rows: Sequence[tuple[str, str] | str], tokens: Sequence[str | None], place: Callable[[int], str]
) -> tuple[tuple[int, int], ...]:
    """Each row is a pair, or both tokens in one string. `place` names a row by its index."""
    has_heading = bool(rows) and rows[0][:8] == "#version"
    if (pairs := regular_merges(msgspec.json.encode(rows[has_heading:]), tokens)) is not None:
        return pairs
    ids = {token: number for number, token in enumerate(tokens)}
    merges = []
    for index, row in enumerate(rows):
        try:
            if not isinstance(row, str):
                left, right = row
            elif row.startswith("#version"):
                continue
            else:
                left, right = row.split(" ")
            merges.append((ids[left], ids[right]))
        except ValueError:
            problem = f"{row!r:.80} is not two tokens with a space between them"
            raise invalid(place(index), problem) from None
        except KeyError as error:
            raise invalid(place(index), f"{error.args[0]!r:.80} is not in the vocabulary") from None
    # A pair that is listed twice applies at its later place.
    return tuple(reversed(dict.fromkeys(reversed(merges))))
