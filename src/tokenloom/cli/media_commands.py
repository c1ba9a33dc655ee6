"""The commands for images and sounds: learn, encode, count and decode."""

import io
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tokenloom import media
from tokenloom.cli import options
from tokenloom.cli.help import Commands
from tokenloom.cli.options import TokenizerOptions, given, option, with_groups
from tokenloom.cli.progress import progress_bars
from tokenloom.cli.saving import staged_output, tokenizer_facts
from tokenloom.cli.terminal import print_json, print_line, print_rows
from tokenloom.cli.text_commands import ids_in, print_ids
from tokenloom.errors import InputError
from tokenloom.io import Location, require_free_file, shown

_Files = Annotated[list[str], Argument(metavar="FILE", help="Images and sounds, in order.")]


def learn(
    files: Annotated[list[str], Argument(metavar="PATH", help="Files, folders or globs.")],
    out: options.Out,
    *,
    loader: TokenizerOptions,
    codes: Annotated[
        int | None, option(takes="N", help="For each modality. Default: 1024.")
    ] = None,
    image_size: Annotated[
        int | None, option(takes="N", help="The side to scale to. Default: 224.")
    ] = None,
    patch_size: Annotated[
        int | None, option(takes="N", help="The side of one token. Default: 16.")
    ] = None,
    frames_per_token: Annotated[
        int | None, option(takes="N", help="Of 10 ms each. Default: 4.")
    ] = None,
    seed: Annotated[int | None, option(takes="N", help="Default: 0.")] = None,
    skip_bad: Annotated[bool, Option("--skip-bad", help="Leave out unreadable files.")] = False,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
) -> None:
    """Add codebooks for images and sounds to a tokenizer, keeping every old id."""
    parent = loader.load()
    sizes = given(image_size=image_size, patch_size=patch_size, frames_per_token=frames_per_token)
    chosen = sizes | given(codes=codes, seed=seed)
    with (
        staged_output(out, None, overwrite=overwrite) as (folder, _),
        progress_bars() as progress,
    ):
        tok = media.learn(parent, files, **chosen, skip_bad=skip_bad, progress=progress)
        tok.save(folder)
    ends = {name: (own.ids[0], own.ids[-1]) for name, own in media.id_ranges(tok).items()}
    if as_json:
        facts = tokenizer_facts(tok, out)
        print_json(facts | {"parent_vocab_size": parent.vocab_size, "ids": ends})
        return
    rows = {f"{name.title()} ids": f"{first} to {last}" for name, (first, last) in ends.items()}
    growth = f"{parent.vocab_size:,} -> {tok.vocab_size:,}"
    print_rows({"Vocabulary": growth, **rows, "Tokenizer": shown(out)})


def encode(
    files: _Files,
    *,
    loader: TokenizerOptions,
    no_add_special_tokens: options.NoAddSpecialTokens = False,
    as_json: options.AsJson = False,
) -> None:
    """Print the ids of images and sounds, as one sequence."""
    ids = media.encode(
        loader.load(), map(Path, files), add_special_tokens=not no_add_special_tokens
    ).tolist()
    print_ids(ids, as_json)


def count(
    files: _Files,
    *,
    loader: TokenizerOptions,
    no_add_special_tokens: options.NoAddSpecialTokens = False,
    as_json: options.AsJson = False,
) -> None:
    """Print how many ids `encode` would give, from the files' headers."""
    tokens = media.count(
        loader.load(), map(Path, files), add_special_tokens=not no_add_special_tokens
    )
    if as_json:
        print_json({"tokens": tokens})
    else:
        print_line(tokens)


def decode(
    ids: Annotated[
        list[str] | None,
        Argument(metavar="ID", help="Default: standard input.", show_default=False),
    ] = None,
    *,
    out: Annotated[str, Option("-o", "--out", metavar="FILE.png", help="Where to write.")],
    loader: TokenizerOptions,
    overwrite: options.Overwrite = False,
) -> None:
    """Write the picture that ids stand for. Several go to FILE-1.png, FILE-2.png and so on."""
    stem, suffix = os.path.splitext(out)
    if suffix.lower() != ".png":
        raise InputError(f"{out} would hold a PNG. End its name with .png.")
    parts = media.decode(loader.load(), ids_in(ids))
    pictures = [part for part in parts if hasattr(part, "save")]
    if not pictures:
        raise InputError("These ids hold no image. Give what `tokenloom media encode` printed.")
    numbered = [f"{stem}-{number}{suffix}" for number in range(1, len(pictures) + 1)]
    paths = numbered if len(pictures) > 1 else [out]
    for path in paths:
        require_free_file(Location(path), overwrite=overwrite)
    for path, picture in zip(paths, pictures, strict=True):
        picture.save(data := io.BytesIO(), "PNG")
        Location(path).write(data.getvalue())
        print_line(shown(path))


group = typer.Typer(cls=Commands, no_args_is_help=True, help="Turn images and sounds into ids.")
for command in (learn, encode, count, decode):
    group.command()(with_groups(command))
