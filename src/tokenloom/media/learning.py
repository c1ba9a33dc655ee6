"""`learn`: codebooks from a user's files, as new ids after all of a tokenizer's own."""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

import msgspec
from msgspec.structs import replace

from tokenloom.arguments import is_many, whole_number
from tokenloom.errors import InputError
from tokenloom.io import is_url
from tokenloom.io.text import without_surrogates
from tokenloom.media import kmeans
from tokenloom.media.codebooks import Stored, id_ranges, token_names
from tokenloom.media.files import NOUNS, Modality, UnknownFormatError, library, opened
from tokenloom.media.grids import AudioGrid, Grid, ImageGrid, checked_frames
from tokenloom.media.images import checked_sizes
from tokenloom.media.kmeans import Sample
from tokenloom.pipeline import Progress
from tokenloom.pipeline.listing import Listing
from tokenloom.pipeline.log import Input, Skip, contents_record
from tokenloom.pipeline.sources import Source
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.edits import edited
from tokenloom.tokenizer.spec import AddedToken, models

if TYPE_CHECKING:
    from tokenloom.pipeline import Progress

_Path = str | os.PathLike[str]

_log = logging.getLogger(__name__)
_LIBRARIES = {"image": ("PIL.Image",), "audio": ("soundfile", "soxr")}


def learn(
    tok: Tokenizer,
    files: _Path | Iterable[_Path],
    *,
    codes: int = 1024,
    image_size: int = 224,
    patch_size: int = 16,
    frames_per_token: int = 4,
    seed: int = 0,
    skip_bad: bool = False,
    progress: Progress | None = None,
) -> Tokenizer:
    """Extend `tok` with a codebook for the images among `files`, and one for the sounds.

    `files` are paths, folders or globs. Each codebook adds two markers and `codes` ids.
    """
    taken = id_ranges(tok)
    codes, seed = whole_number("codes", codes, 2, 16_384), whole_number("seed", seed, 0, 2**32 - 1)
    grids: dict[Modality, Grid] = {
        "image": ImageGrid(*checked_sizes(image_size, patch_size)),
        "audio": AudioGrid(checked_frames(frames_per_token)),
    }
    free = {modality: grid for modality, grid in grids.items() if modality not in taken}
    report = progress or (lambda stage, done, total: None)
    samples, corpus = sample_files(files, free, codes, seed, skip_bad, report)
    books = {
        modality: Stored(grid, _centres(samples[modality], modality, codes, seed, report))
        for modality, grid in free.items()
        if samples[modality].seen
    }
    names = [n for name, book in books.items() for n in token_names(name, book.digest(), codes)]
    facts = {
        "options": {"codes": codes, "seed": seed},
        "corpus": corpus,
        "codebooks": msgspec.to_builtins(books),
        # No old token spells any part of a new one.
        "old_pieces": [[] for _ in names],
    }
    return edited(tok, _with_controls(tok, names), "extended", facts)


def _centres(
    sample: kmeans.Sample, modality: str, codes: int, seed: int, report: Progress
) -> bytes:
    first = kmeans.first_centres(sample.vectors, codes, seed)
    if len(first) < codes:
        raise InputError(
            f"The {modality} files can fill only {len(first):,} of the {codes:,} codes asked for. "
            "Give more files, or lower codes (--codes)."
        )

    def on_round(done: int) -> None:
        size = sample.vectors.nbytes
        report(f"learning {modality} codes", done * size, kmeans.ROUNDS * size)

    return kmeans.refined(first, sample.vectors, on_round).tobytes()


def _with_controls(tok: Tokenizer, names: list[str]) -> Tokenizer:
    for name in names:
        if (taken := tok.token_to_id(name)) is not None:
            raise InputError(
                f"{name!r} is already the token {taken}. Give that one another name first, "
                "with tokenloom.rename (tokenloom rename)."
            )
    added = (AddedToken(i, name, special=True) for i, name in enumerate(names, tok.vocab_size))
    model = tok.spec.model
    has_gaps = None in model.tokens and len(model.tokens) == tok.vocab_size
    if has_gaps and isinstance(model, models.BPE | models.WordPiece | models.WordLevel):
        # tokenizer.json would number them from the count of tokens, and not from the largest id.
        model = replace(model, tokens=(*model.tokens, *names))
    return Tokenizer(replace(tok.spec, model=model, added_tokens=(*tok.spec.added_tokens, *added)))


def sample_files(
    names: Any,
    grids: Mapping[Modality, Grid],
    codes: int,
    seed: int,
    skip_bad: bool,
    report: Progress,
) -> tuple[dict[Modality, Sample], dict[str, Any]]:
    """A sample for each of `grids`, and the record of the files that went into them."""
    listed = _find(names)
    found = [each for each in listed if isinstance(each, Source)]
    others = [each.source for each in listed if isinstance(each, Skip)]
    samples = {modality: Sample(grid.width, codes, seed) for modality, grid in grids.items()}
    inputs, skipped = [], 0
    done, total = 0, sum(source.size or 0 for source in found)
    for source in found:
        report("reading", done, total)
        done += source.size or 0
        # Set while an error would be the file's fault, and not the tokenizer's or the machine's.
        skippable = skip_bad
        try:
            with opened(source.path, source.name) as file:
                skippable = False
                _require_learnable(file.name, file.modality, grids)
                skippable = skip_bad
                vectors = grids[file.modality].cut(file)
                file.stream.seek(0)
                digest = hashlib.file_digest(cast(Any, file.stream), "sha256").hexdigest()
        except InputError as error:
            if isinstance(error, UnknownFormatError) and source.in_folder:
                others.append(source.name)
            elif skippable:
                _log.warning("Skipped: %s", error)
                skipped += 1
            else:
                raise
            continue
        samples[file.modality].add(vectors)
        inputs.append(Input(without_surrogates(source.name), 0, source.size or 0, digest))
    report("reading", total, total)
    if others:
        _log.warning(
            "Files passed over as no image or sound that tokenloom reads: %s, such as %s.",
            f"{len(others):,}",
            others[0],
        )
    if not any(sample.seen for sample in samples.values()):
        raise InputError("There is no image or sound to learn from. Check the paths.")
    return samples, contents_record(inputs) | {"left_out": len(others) + skipped}


def _find(names: Any) -> list[Source | Skip]:
    for name in (names := list(names) if is_many(names) else [names]):
        if not isinstance(name, str | os.PathLike) or name == "-" or is_url(name):
            raise InputError(
                "Codebooks are learned from files on disk. Give paths, folders or globs."
            )
    return list(Listing.of(map(os.fspath, names)))


def _require_learnable(name: str, modality: Modality, grids: Mapping[Modality, Grid]) -> None:
    if modality not in grids:
        raise InputError(
            f"{name} is {NOUNS[modality]}, and this tokenizer already has an {modality} codebook. "
            "Leave such files out, or start from the tokenizer without it."
        )
    for module in _LIBRARIES[modality]:
        library(module)
