"""Options of transformers that the stand-in lacks are refused, never ignored."""

from collections.abc import Mapping

from tokenloom.errors import UnsupportedError


def refuse_others(method: str, options: Mapping[str, object], **harmless: object) -> None:
    """None asks for nothing, and neither does the value that `harmless` gives for an option."""
    for name, value in options.items():
        if value is not None and not (name in harmless and value == harmless[name]):
            raise UnsupportedError(
                f"tokenloom's {method} does not support {name}={value!r:.80}. "
                "Leave it out, or use transformers' tokenizer here."
            )
