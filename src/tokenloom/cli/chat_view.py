"""One chat as `build` would store it, with the part that is trained marked."""

import sys
from contextlib import ExitStack, closing
from itertools import groupby
from operator import itemgetter
from typing import Any

from rich.console import Console
from rich.text import Text

from tokenloom.cli import options
from tokenloom.cli.terminal import inert, print_json, print_line, tell
from tokenloom.datasets.chats import ChatOptions
from tokenloom.datasets.separators import frame_for
from tokenloom.errors import InputError
from tokenloom.io import Location
from tokenloom.io.temporary import temporary_folder
from tokenloom.pipeline import Batch, Corpus
from tokenloom.tokenizer import Tokenizer

_TRAINED = "color(16) on color(157)"


def show_chat(
    tok: Tokenizer,
    source: str | None,
    number: int,
    reading: dict[str, Any],
    flags: options.ChatOptions,
    as_json: bool,
) -> None:
    with ExitStack() as stack:
        if source is None and sys.stdin and sys.stdin.isatty():
            tell("Reading standard input. End it with Ctrl-D.")
        if source and source.lstrip().startswith("{"):
            file = Location(stack.enter_context(temporary_folder()), synced=False) / "TEXT.json"
            file.write(source.encode("utf-8", "surrogateescape"))
            source = str(file)
        corpus = Corpus(source or "-", chat=True, **reading)
        chats = ChatOptions.of(corpus, **flags.keywords())
        tok = chats.applied_to(tok)
        frame_for(tok, None, corpus)
        batch = _record(corpus, number)
    try:
        chat = chats.encode(tok, batch.chats[0])
        mask = chat.assistant_mask
    except InputError as error:
        place = f"{batch.origins.files[0]}, chat {number}"
        raise InputError(f"{place}: {str(error).removesuffix('.')}.") from error
    # As a stream, since a piece that is decoded alone may lose its first space.
    stream, spans = tok.decode_stream(), []
    for trained, run in groupby(zip(chat.ids, mask, strict=True), itemgetter(1)):
        spans.append(("".join(stream.push(id_) for id_, _ in run), bool(trained)))
    spans[-1:] = [(text + stream.finish(), trained) for text, trained in spans[-1:]]
    if as_json:
        listed = [{"text": text, "trained": trained} for text, trained in spans]
        print_json({"ids": chat.ids, "loss_mask": mask, "spans": listed})
        return
    shown = Text()
    for text, trained in spans:
        shown.append(inert(f"⟦{text}⟧" if trained else text), _TRAINED if trained else None)
    Console(soft_wrap=True).print(shown)
    print_line(f"Tokens: {len(mask):,}  Trained, between ⟦ and ⟧: {sum(mask):,}")


def _record(corpus: Corpus, number: int) -> Batch:
    seen = 0
    with closing(corpus.batches()) as batches:
        for batch in batches:
            if seen + len(batch) >= number:
                return batch.select([number - seen - 1])
            seen += len(batch)
    if not seen:
        raise corpus.empty_error()
    raise InputError(f"--record is {number:,}. Give a number from 1 to {seen:,}.")
