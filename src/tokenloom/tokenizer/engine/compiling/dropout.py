"""BPE's tables for dropout, without the short cuts that hold only while no merge is skipped."""

from tokenloom.tokenizer.engine.compiling import merges
from tokenloom.tokenizer.engine.compiling.folding import folds
from tokenloom.tokenizer.engine.compiling.models import CompiledModel, compile_model
from tokenloom.tokenizer.engine.compiling.packing import trie, words
from tokenloom.tokenizer.engine.compiling.spelling import Spelling
from tokenloom.tokenizer.spec import models


def compile_for_dropout(model: models.BPE, spelling: Spelling) -> CompiledModel:
    """Has every merge. Words stay whole, since a skipped merge waits for any other in its word."""
    rows = merges.listed_merges(model)
    pairs = {"pairs": merges.pair_table(rows)}
    if not spelling.as_bytes:
        return CompiledModel(compile_model(model, spelling).tables | pairs)
    tokens = spelling.of_all(model.tokens)
    singles = {token[0]: i for i, token in enumerate(tokens) if token and len(token) == 1}
    byte_ids = [singles.get(byte) for byte in range(256)]
    tables = {"kind": "bpe", "whole_words": trie([]), "byte_ids": words(byte_ids)}
    return CompiledModel(tables | pairs | folds(rows[:0], tokens, byte_ids))
