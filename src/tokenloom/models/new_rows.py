"""What a resized model says of its new rows.

It stands in the safetensors metadata, which `save_pretrained` writes afresh. So it goes when the
model is trained, as a key of config.json would not.
"""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Annotated

import msgspec

from tokenloom.errors import InputError
from tokenloom.models.checkpoints import Checkpoint

_KEY = "tokenloom.new_rows"
_Id = Annotated[int, msgspec.Meta(ge=0)]
_Bits = Annotated[float, msgspec.Meta(gt=0)]
OTHER_LANGUAGES = (
    "Until then it is worse on any text that has the new tokens, which includes other languages "
    "of the same script."
)


class NewRows(msgspec.Struct, frozen=True):
    # Runs of ids, each as its first and the one after its last.
    untrained: list[tuple[_Id, _Id]] = []
    # After a fit, the held-out bits per byte of the source and of this model.
    bits_per_byte: tuple[_Bits, _Bits] | None = None
    # False once it was fitted apart from the resize, when the first source was out of reach.
    is_compared: bool = True
    format_version: int = 1

    def untrained_ids(self, rows: int) -> set[int]:
        return {i for start, stop in self.untrained for i in range(start, min(stop, rows))}

    def with_untrained(self, ids: Iterable[int]) -> "NewRows":
        runs = ([i for _, i in run] for _, run in groupby(enumerate(sorted(ids)), _gap))
        return msgspec.structs.replace(self, untrained=[(run[0], run[-1] + 1) for run in runs])

    def after_fit(self, source: float, fitted: float) -> "NewRows":
        """This is the source's record. To gain on a harmed source does not undo the harm."""
        figures = [each for each in (self.bits_per_byte, (source, fitted)) if each]
        return NewRows(
            bits_per_byte=max(figures, key=lambda each: each[1] / each[0]),
            is_compared=self.is_compared and not (self.untrained and self.bits_per_byte is None),
        )


def new_rows_of(checkpoint: Checkpoint) -> NewRows:
    for file, header in checkpoint.headers.items():
        if text := (header.metadata or {}).get(_KEY):
            try:
                return msgspec.json.decode(text, type=NewRows)
            except (msgspec.DecodeError, RecursionError) as error:
                raise InputError(
                    f"{checkpoint.name}: {_KEY} in {file} is damaged ({error}). Resize it again."
                ) from None
    return NewRows()


def with_new_rows(metadata: Mapping[str, str] | None, record: NewRows) -> Mapping[str, str] | None:
    others = {key: value for key, value in (metadata or {}).items() if key != _KEY}
    if record == NewRows():
        return metadata and others
    # transformers refuses metadata that names no format.
    return {"format": "pt", **others, _KEY: msgspec.json.encode(record).decode()}


def _gap(pair: tuple[int, int]) -> int:
    return pair[1] - pair[0]
