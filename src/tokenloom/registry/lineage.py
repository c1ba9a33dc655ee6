"""Lineage: records what was made from what, and follows those links both ways.

Loading a version imports this module, so the code for datasets and corpora waits for its use.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from sqlalchemy import Connection, select

from tokenloom.errors import InputError
from tokenloom.io import Location, is_url
from tokenloom.io.spooling import SpooledDict, SpooledList
from tokenloom.registry import versions
from tokenloom.registry.audit_log import storable
from tokenloom.registry.database import Database, insert_new, stored_json
from tokenloom.registry.locations import is_reference
from tokenloom.registry.records import Artifact, Kind, Lineage, Link
from tokenloom.registry.schema import corpus_files, labels, links
from tokenloom.tokenizer import history
from tokenloom.tokenizer.formats.locating import MAIN_NAMES, sources_at
from tokenloom.tokenizer.loading import load_files

if TYPE_CHECKING:
    from tokenloom.datasets import Dataset
    from tokenloom.datasets.inputs import InputFile

Node = tuple[Kind, str]
_Ranges = Annotated[tuple[tuple[int, int, str], ...], msgspec.Meta(min_length=1)]
_ROWS_AT_ONCE = 1000
_CHANGES = {"append": "appended to", "remove": "reduced from"}
_CORPUS_RELATIONS = {"trained": "trained on", "extended": "extended on", "pruned": "pruned on"}


def add_tokenizer(connection: Connection, fingerprint: str, provenance: Mapping[str, Any]) -> None:
    """Follows a chain of edits back, through parents that were never published too."""
    from tokenloom.datasets.inputs import InputFile

    made: Node = ("tokenizer", fingerprint)
    # Provenance is free-form, so it may hold a record that tokenloom did not write.
    with suppress(msgspec.ValidationError):
        for deed, step in history.steps(provenance):
            if step.corpus and deed in _CORPUS_RELATIONS:
                files = [InputFile(f.name, ((0, f.size, f.sha256),)) for f in step.corpus.files]
                corpus = _add_corpus(connection, step.corpus.sha256, files)
                link(connection, corpus, _CORPUS_RELATIONS[deed], made)
            if not isinstance(step, history.Edit):
                break
            link(connection, ("tokenizer", step.parent), f"{deed} from", made)
            made = ("tokenizer", step.parent)


def add_dataset(connection: Connection, data: Dataset) -> Node:
    from tokenloom.datasets.inputs import by_file, read_inputs

    node: Node = ("dataset", data.id)
    label(connection, node, [place_of(data.path)])
    link(connection, ("tokenizer", data.fingerprint), "encoded with", node)
    product = node
    for change in reversed(data.manifest.history or ()):
        # A dataset from before there were ids has none to be known by.
        if change.parent:
            parent: Node = ("dataset", change.parent)
            link(connection, parent, _CHANGES.get(change.operation, "made from"), product)
            product = parent
    if inputs := read_inputs(Location(data.path), data.manifest):
        # As training names a corpus, so that the same whole files are one corpus for both.
        identity = hashlib.sha256()
        for entry in inputs:
            identity.update(_raw(entry.sha256))
        corpus = _add_corpus(connection, identity.hexdigest(), by_file(inputs))
        link(connection, corpus, "built from", node)
    return node


def link(
    connection: Connection, source: Node, relation: str, product: Node, version: str = ""
) -> None:
    values = map(storable, (*source, *product, relation, version))
    insert_new(connection, links, [dict(zip(links.c.keys(), values, strict=True))])


def label(connection: Connection, node: Node, names: Iterable[str]) -> None:
    rows = [{"kind": node[0], "id": storable(node[1]), "label": storable(name)} for name in names]
    insert_new(connection, labels, rows)


def place_of(name: str | os.PathLike[str]) -> str:
    """A path that exists is made absolute, and a URL loses its credentials."""
    text = os.path.expanduser(name)
    if is_url(text):
        return storable(str(Location(text)))
    return storable(os.path.abspath(text) if os.path.exists(text) else text)


def _add_corpus(connection: Connection, identity: str, files: Iterable[InputFile]) -> Node:
    from tokenloom.datasets.inputs import MOST_LISTED, content_key

    node: Node = ("corpus", storable(identity))
    rest = iter(files)
    some = list(islice(rest, MOST_LISTED))
    # Every label is loaded and shown, so only the first files give one.
    label(connection, node, {os.path.basename(file.name) for file in some})
    while some:
        rows = [
            {
                "corpus": node[1],
                "key": content_key(file.ranges),
                "size": file.size,
                "ranges": json.dumps(file.ranges),
            }
            for file in some
        ]
        insert_new(connection, corpus_files, rows)
        some = list(islice(rest, _ROWS_AT_ONCE))
    return node


def _raw(sha256: str) -> bytes:
    try:
        return bytes.fromhex(sha256)
    except ValueError:
        return sha256.encode()


class Graph:
    """The whole lineage at one moment."""

    def __init__(self, connection: Connection) -> None:
        self.labels: dict[Node, list[str]] = defaultdict(list)
        for kind, id_, label in sorted(connection.execute(select(labels))):
            self.labels[kind, id_].append(label)
        for version in versions.listed(connection):
            self.labels["tokenizer", version.fingerprint].append(version.reference)
        self.sources: dict[Node, list[Link]] = defaultdict(list)
        self.products: dict[Node, list[Link]] = defaultdict(list)
        for row in sorted(connection.execute(select(links))):
            source, product = (row.source_kind, row.source_id), (row.product_kind, row.product_id)
            made = Link(
                self.artifact(source), row.relation, self.artifact(product), row.version or None
            )
            self.sources[product].append(made)
            self.products[source].append(made)

    def artifact(self, node: Node) -> Artifact:
        return Artifact(*node, tuple(self.labels[node]))

    def walk(self, starts: list[Node], *, up: bool, only: str = "") -> Iterator[Link]:
        """Nearest first. `only` is a pattern of the relations to follow."""
        queue, seen = list(starts), set(starts)
        for node in queue:
            for link in (self.sources if up else self.products)[node]:
                if not re.match(only, link.relation):
                    continue
                yield link
                far = link.source if up else link.product
                if (found := (far.kind, far.id)) not in seen:
                    seen.add(found)
                    queue.append(found)


def trace(database: Database, subject: str | os.PathLike[str]) -> Lineage:
    if not isinstance(subject, str | os.PathLike) or not (text := os.fspath(subject)):
        raise InputError(f"subject is {subject!r:.80}. Give a reference, a path or an id.")
    with database.read() as connection:
        graph = Graph(connection)
    path = os.path.expanduser(text)
    if is_reference(subject) and not os.path.exists(path):
        with database.read() as connection:
            try:
                nodes: list[Node] = [("tokenizer", versions.resolve(connection, text).fingerprint)]
            except InputError:
                if not (nodes := _named(graph, text)):
                    raise
    else:
        by_content = [node for node in _held_at(path) if node in graph.labels]
        nodes = _named(graph, text, by_content) or _corpora_with(database, text)
    if not nodes:
        raise InputError(
            f"The registry has no record of {place_of(text)!r:.200}, or not with its present "
            "content. Publish the tokenizer, or record the dataset or the checkpoint, first."
        )
    return Lineage(
        tuple(map(graph.artifact, nodes)),
        tuple(graph.walk(nodes, up=True)),
        tuple(graph.walk(nodes, up=False)),
    )


def require_same_ids(connection: Connection, tokenizer: Node, datasets: list[Dataset]) -> None:
    """Each must be of this tokenizer, or of one that it only extends or renames."""
    if others := [data for data in datasets if data.fingerprint != tokenizer[1]]:
        edits = Graph(connection).walk([tokenizer], up=True, only="(extended|renamed) from")
        ancestors = {link.source.id for link in edits}
        for data in others:
            if data.fingerprint not in ancestors:
                raise InputError(
                    f"{place_of(data.path)} was encoded with the tokenizer {data.fingerprint:.12}, "
                    f"and the checkpoint's is {tokenizer[1]:.12}, which does not extend it. "
                    "Name the version and the datasets that the checkpoint was trained with."
                )


def _named(graph: Graph, text: str, by_content: list[Node] | None = None) -> list[Node]:
    places = {place_of(text), place_of(os.path.abspath(text)), text}
    # Before content, since a checkpoint's folder often holds its tokenizer too.
    if found := [node for node in graph.labels if node[0] == "checkpoint" and node[1] in places]:
        return found
    if by_content:
        return by_content
    is_id = re.fullmatch("[0-9a-f]{8,64}", text)
    is_there = os.path.exists(text)
    return [
        (kind, id_)
        for (kind, id_), names in graph.labels.items()
        if (is_id and id_.startswith(text))
        or (kind == "tokenizer" and any(name.startswith(f"{text}@") for name in names))
        or (kind != "tokenizer" and not is_there and not places.isdisjoint(names))
    ]


def _held_at(path: str) -> Iterator[Node]:
    """The dataset or the saved tokenizer in a folder."""
    from tokenloom.datasets import open_dataset
    from tokenloom.datasets.manifest import MANIFEST_FILE

    with suppress(InputError):
        if os.path.isfile(os.path.join(path, MANIFEST_FILE)):
            yield "dataset", open_dataset(path).id
        elif any(os.path.isfile(os.path.join(path, name)) for name in MAIN_NAMES):
            yield "tokenizer", load_files(sources_at(path)).fingerprint


def _corpora_with(database: Database, name: str) -> list[Node]:
    """Those that hold any of these files, by content."""
    from tokenloom.datasets.inputs import InputFile, RecordedCuts, content_key
    from tokenloom.pipeline.executor import Executor
    from tokenloom.pipeline.listing import Listing

    try:
        sources = (file for file in Listing.of([name]).files() if not file.piped)
    except InputError:
        return []
    every_file = select(corpus_files).execution_options(yield_per=_ROWS_AT_ONCE)
    with database.read() as connection:
        recorded = SpooledList((row.corpus, row.ranges) for row in connection.execute(every_file))

    def files() -> Iterator[InputFile]:
        for corpus, ranges in recorded:
            yield InputFile(corpus, stored_json(ranges, _Ranges, "A corpus's file"))

    present: SpooledDict[bool] = SpooledDict()
    for _, keys in RecordedCuts(files()).hashed(sources, Executor(1).map):
        for key in keys:
            present[key] = True
    found = {file.name for file in files() if content_key(file.ranges) in present}
    return [("corpus", id_) for id_ in sorted(found)]
