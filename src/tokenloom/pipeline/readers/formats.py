"""What a reader declares, and the list of readers."""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from tokenloom.errors import InputError
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.readers.reading import Reading, Span

# The modules that have `FORMATS`. They are asked in this order whether a file is theirs, so one
# that is easily mistaken for others comes late.
READERS = ("columnar", "wet", "json_lines", "json_arrays", "tables", "plain_text")


@dataclass(frozen=True, kw_only=True)
class Format:
    # What `format=` and `--format` call it.
    name: str
    read: Callable[[Reading], Iterator[Batch]]
    # In lower case, without the dot.
    suffixes: tuple[str, ...] = ()
    # The fields of `Options` that apply to it. Without "encoding", its bytes are left as they are.
    options: tuple[str, ...] = ("text_field", "encoding", "chat", "mixed")
    # Whether `reading.head` shows this format. Without it, the file's suffix decides.
    recognise: Callable[[Reading], bool] | None = None
    # The formats under whose suffixes this one is often saved.
    named_as: tuple[str, ...] = ()
    # Whether its suffix proves nothing in a folder, as with the package.json of a repository.
    among_source: bool = False
    # Cuts a large file into spans of about so many bytes, or into none if it cannot be cut.
    cut: Callable[[Reading, int], list[Span]] | None = None

    @property
    def title(self) -> str:
        return "plain text" if self.name == "text" else self.name

    @property
    def binary(self) -> bool:
        return "encoding" not in self.options


@cache
def formats() -> dict[str, Format]:
    modules = (importlib.import_module(f"{__package__}.{name}") for name in READERS)
    return {each.name: each for module in modules for each in module.FORMATS}


def chosen_format(options: Options) -> Format | None:
    """The one that `format=` names. Raises if there is no such format, or it does not fit."""
    if options.format is None:
        return None
    if options.format not in list(formats()):
        known = ", ".join(sorted(formats()))
        raise InputError(f"Unknown format {options.format!r}. Choose from {known}.")
    chosen = formats()[options.format]
    for name in ("chat", "mixed"):
        if getattr(options, name) and name not in chosen.options:
            fitting = ", ".join(each.name for each in formats().values() if name in each.options)
            raise InputError(
                f"{name}=True (--{name}) reads records that {chosen.name} files do not hold. "
                f"Leave out format, or choose from {fitting}."
            )
    return chosen
