"""Datasets in every layout, a loader's saved state, and the work folder of an unfinished run.

What verifies must read whole, and a run that resumes must leave the bytes of one that ran through.
"""

import hashlib
import io
import json
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from pathlib import Path
from unittest import mock

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fuzz import mutations
from fuzz.confinement import confined
from fuzz.laws import unless_refused

import tokenloom as tl
from tokenloom.datasets import inputs
from tokenloom.datasets.manifest import dataset_id
from tokenloom.io import publishing

TEXTS = ["The red kite, the red kite and 猫.", "", "A kite", "A kite", "owl"]
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "猫"}]
CORPORA = {
    "texts": [*({"id": n, "lang": "en", "text": text} for n, text in enumerate(TEXTS)), None],
    "chats": [{"messages": CHAT}] * 3,
}
BUILDS = [
    ("texts", {"shard_tokens": 20}),
    ("texts", {"layout": "flat", "validation": 0.5}),
    ("texts", {"layout": "parquet", "shard_tokens": 30}),
    ("chats", {"pack": 64}),
    ("chats", {"pack": 64, "layout": "parquet"}),
]
RELEASED = Path(__file__).parents[2] / "released/stored/dataset-1-profiled"
LOADER = {"start": 1, "epoch": 0, "shuffle": 3, "steps": 4, "rank": 1, "pad_id": 0}
ELSEWHERE = ["../a", "/a", "a/../../b", ".", "", "file:///a", "memory://a/b", "a::b", "a" * 300]
COLUMN_TYPES = [pa.list_(kind) for kind in (pa.string(), pa.float32(), pa.int64(), pa.bool_())]
# In this process's memory, so that inputs have the same names and times in every run.
STORE = fsspec.filesystem("memory")
REMOTE = "memory://fuzz-dataset"


def seeds():
    datasets = _datasets()
    # With "refit", sizes and hashes are made to agree, which lets a change get past them.
    found = [files | {"refit": b""} for files in datasets]
    found += [datasets[0], datasets[4], datasets[2] | {"remote": b""}, found[3] | {"remote": b""}]
    found += [datasets[3] | {"loader": json.dumps(LOADER).encode()}]
    # A manifest alone stands for its dataset. Among all the files, it would seldom be changed.
    found += [{f"{n}.json": files["out/manifest.json"]} for n, files in enumerate(datasets)]
    found += [{"lease": json.dumps({"machine": "another", "process": 1, "ends": 0.5}).encode()}]
    return found + [_made(_cut_short, stage) for stage in ("encoding", "writing", "publishing")]


@cache
def _datasets():
    released = {f"out/{name}": data for name, data in _files(RELEASED).items()}
    return [*(_made(_build, *each) for each in BUILDS), released]


@cache
def _tokenizer():
    return tl.train(tl.Corpus.from_texts(TEXTS), vocab_size=262, chat_template="chatml")


def _corpus(name):
    url = f"memory://fuzz-inputs/{name}.jsonl"
    STORE.pipe(url, "\n".join(map(json.dumps, CORPORA[name])).encode())
    STORE.store[STORE._strip_protocol(url)].created = datetime(2000, 1, 1, tzinfo=UTC)
    return tl.Corpus(
        url, chat=name == "chats", skip_bad=True, dedup=None if name == "chats" else "exact"
    )


def _build(out, corpus, options):
    tl.build(_corpus(corpus), _tokenizer(), out, threads=1, **options)


def _run(out, **options):
    shape = {"vocab_size": 260, "shuffle": 1, "validation": 0.5, "pack": 64, "report": False}
    tl.run(_corpus("texts"), out, threads=1, **shape, **options)


def _cut_short(out, last):
    def stop(stage, done, total):
        if stage == last and done == total and (stage == "encoding" or done > 6):
            raise KeyboardInterrupt

    stopping = mock.patch.object(publishing, "_carry_out", side_effect=KeyboardInterrupt)
    with stopping, suppress(KeyboardInterrupt):
        _run(out, progress=stop)


def _made(job, *arguments):
    with tempfile.TemporaryDirectory() as scratch:
        job(Path(scratch, "out"), *arguments)
        return _files(Path(scratch))


def _files(folder, pattern="**/*"):
    paths = filter(Path.is_file, sorted(folder.glob(pattern)))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@cache
def _run_through():
    return _made(_run)


def mutate(name, content, random):
    roll, place = random.random(), random.randint(0, len(content))
    if name.endswith(".json") and roll < 0.1:
        words = content.split(b'"')
        spot = random.randrange(len(words))
        return b'"'.join([*words[:spot], random.choice(ELSEWHERE).encode(), *words[spot + 1 :]])
    if name.endswith(".parquet") and roll < 0.4:
        with suppress(pa.ArrowException, OSError, ValueError):
            return _with_another_column(pq.read_table(io.BytesIO(content)), random)
    if name.endswith((".idx", ".rows")) and roll < 0.5:
        width = random.choice([4, 8])
        place -= (place - len(content)) % width
        edge = (random.choice(mutations.EDGES) % 256**width).to_bytes(width, "little")
        return content[: max(place, 0)] + edge + content[place + width :]
    if not name.endswith((".json", "loader", "lease")) and roll < 0.8:
        return content[:place] + random.randbytes(1) + content[place + 1 :]
    return None


def _with_another_column(table, random):
    number = random.randrange(min(3, table.num_columns))
    column, name = table[number], table.column_names[number]
    if random.random() < 0.4:
        column = column.cast(random.choice(COLUMN_TYPES))
    else:
        rows = column.to_pylist()
        row = random.choice([row for row in rows if isinstance(row, list) and row] or [[0]])
        row[random.randrange(len(row))] = random.choice([None, -1, 2, 70_000])
        column = pa.array(random.choice([rows, rows[::-1], [None, *rows[1:]]]))
    pq.write_table(table.set_column(number, name, column), file := io.BytesIO())
    return file.getvalue()


def check_files(files, folder):
    name, out = min(files), folder / "out"
    if name[0].isdigit():
        files = _datasets()[int(name[0])] | {"out/manifest.json": files[name], "refit": b""}
        out.mkdir()
        for name, data in files.items():
            (folder / name).write_bytes(data)
    with suppress(FileNotFoundError):
        STORE.rm(REMOTE, recursive=True)
    if "out/manifest.json" not in files:
        expected, _ = _run_through(), _tokenizer()
        with confined(folder):
            if "lease" in files:
                _check_lease(files["lease"])
            else:
                _check_resuming(folder, expected)
        return
    if "refit" in files:
        _refit(out / "manifest.json", files)
    if "remote" in files:
        STORE.pipe({f"{REMOTE}/{name}": data for name, data in _files(out).items()})
    # The fence is around the dataset itself, which a manifest must not lead out of.
    with confined(out), mock.patch.object(inputs, "_places", _unless_on_disk):
        data = _check_dataset(REMOTE if "remote" in files else out)
        if data is not None and "loader" in files:
            _check_loader(data, files["loader"])


def _unless_on_disk(*arguments, places=inputs._places):
    """verify hashes the inputs that a manifest names, wherever they lie. Here it must not."""
    return (place for place in places(*arguments) if not place.local_path)


def _refit(path, files):
    def fitted(entry):
        if (data := files.get(f"out/{entry.get('name')}")) is not None:
            entry |= {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        return entry

    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        manifest = json.loads(path.read_bytes(), object_hook=fitted)
        path.write_text(json.dumps(manifest | {"id": manifest.get("id") and dataset_id(manifest)}))


def _check_dataset(path):
    """Gives the dataset if it verifies. Any other may be refused at any step, but only refused."""
    sound = unless_refused(tl.verify, path, threads=1)
    whole = tl.open_dataset(path) if sound else unless_refused(tl.open_dataset, path)
    for data in [] if whole is None else [whole, whole.validation]:
        for read in [] if data is None else [_documents, _origins, _batches, tl.profile]:
            if sound:
                read(data)
            else:
                unless_refused(read, data)
        if sound and data is not None:
            _assert_consistent(data)
    return whole if sound else None


def _documents(data):
    return [(data[n], data.loss_mask(n)) for n in range(len(data))], list(data.windows(50))


def _origins(data):
    return [data.origin(n) for n in range(len(data))], data.id


def _batches(data):
    return list(tl.batches(data, 4, bucket=True, shuffle=0)) if len(data) else []


def _assert_consistent(data):
    documents, ids = list(data), data.span(0, data.tokens)
    assert data.lengths.tolist() == [len(each) for each in documents]
    assert ids.tolist() == [id_ for each in documents for id_ in each.tolist()]
    assert all(0 <= id_ < data.manifest.tokenizer.vocab_size for id_ in ids.tolist())
    if data.manifest.masked:
        assert [len(data.loss_mask(n)) for n in range(len(data))] == data.lengths.tolist()


def _check_loader(data, saved):
    """A loader's state is its options and a step. One step on, it goes on with the next batch."""
    try:
        state = {key: value for key, value in json.loads(saved).items() if key in LOADER}
    except (ValueError, AttributeError, RecursionError):
        return
    if (batches := unless_refused(tl.batches, data, 1, world_size=2, **state)) is None:
        return
    if len(first_two := list(islice(batches, 2))) == 2:
        state["start"] = state.get("start", 0) + 1
        np.testing.assert_equal(tl.batches(data, 1, world_size=2, **state)[0], first_two[1])


def _check_lease(lease):
    STORE.pipe(f"{REMOTE}/.tokenloom-partial-work/leases/theirs", lease)
    try:
        _build(REMOTE, "texts", {})
    except tl.TokenloomError as error:
        assert "Another run is writing" in str(error)


def _check_resuming(folder, expected):
    # Once publishing has begun, the output is finished: it is moved as it is, for verify to judge.
    moved = expected
    if any(folder.glob(f"*/{publishing.JOURNAL}")):
        output = _files(next(folder.glob("*/output")))
        moved = {f"out/{name}": data for name, data in output.items()}
    try:
        _run(folder / "out")
    except tl.TokenloomError as error:
        assert "overwrite=True" in str(error) or _files(folder, "out/**/*") == moved != expected
        _run(folder / "out", overwrite=True)
    assert _files(folder, "out/**/*") in (expected, moved)
