"""The record that an edit leaves in a tokenizer's provenance."""

from typing import Any

from tokenloom import __version__
from tokenloom.engine.tokenizer import Tokenizer


def edited(parent: Tokenizer, child: Tokenizer, edit: str, facts: dict[str, Any]) -> Tokenizer:
    """Records the parent's own provenance too, so that a chain of edits can be followed back."""
    lineage = {"parent": parent.fingerprint, "parent_vocab_size": parent.vocab_size}
    earlier = {key: value for key, value in parent.provenance.items() if key != "saved_by"}
    record = {edit: {"version": __version__} | lineage | facts}
    # No caller has seen the child yet, and making another would compile it again.
    child._provenance = record | ({"earlier": earlier} if earlier else {})
    return child
