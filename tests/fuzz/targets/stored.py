"""A dataset's manifest and the files of a shard, a profile, and the header of safetensors."""

import functools
import hashlib
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from fuzz import mutations
from fuzz.laws import unless_refused
from msgspec.structs import replace

from tokenloom.datasets import manifest
from tokenloom.datasets.dataset import Dataset
from tokenloom.datasets.shard_checks import ShardChecker
from tokenloom.io import Location
from tokenloom.models.tensor_headers import header_bytes, read_header
from tokenloom.profiles.profile import decode_profile, encode_profile

TRACED = ["datasets", "profiles", "models.tensor_headers"]
LOWERED = {"datasets.files.BLOCK_BYTES": 256}
RELEASED = Path(__file__).parents[2] / "released/stored"
DATASETS = ["dataset-1", "dataset-2", "dataset-3-cut"]
KINDS = ["idx", "rows", "origins", "pieces"]


def seeds():
    patterns = ["manifest.json", "profile.json", *(f"shard-00000.{kind}" for kind in KINDS)]
    paths = (RELEASED / name / pattern for name in DATASETS for pattern in patterns)
    found = [{f"{p.parent.name}/{p.name}": p.read_bytes()} for p in paths if p.exists()]
    tensors = {"a": np.zeros((2, 3), np.float16), "b": np.zeros(0), "c": np.zeros((), np.uint8)}
    whole = safetensors.numpy.save(tensors, {"format": "pt"})
    return [*found, {"model.safetensors": whole}, {"model.header": whole[8:-13]}]


def mutate(name, content, random):
    if name.endswith((".idx", ".rows", ".pieces")):
        width = random.choice([1, 4, 8])
        place = len(content) - width * random.randint(1, max(len(content) // width, 1))
        number = random.choice([*mutations.EDGES, *range(40)]) % 256**width
        return content[:place] + number.to_bytes(width, "little") + content[place + width :]
    return None


def check(parts):
    ((path, content),) = parts.items()
    dataset, _, name = path.rpartition("/")
    if name == "model.header":
        return check_header(len(content).to_bytes(8, "little") + content + bytes(13))
    if name == "model.safetensors":
        return check_header(content)
    if name == "profile.json":
        return check_profile(content)
    if name == "manifest.json":
        return check_manifest(_copy_of(dataset)[0], content)
    return check_shard(dataset, name, content)


def check_header(content):
    if not (header := unless_refused(read_header, "", lambda n: (content[:n], len(content)))):
        return False
    data = content[len(content) - sum(tensor.size for tensor in header.tensors) :]
    theirs = safetensors.deserialize(header_bytes(header.tensors, header.metadata) + data)
    ours = {t.name: (t.dtype, list(t.shape), t.size) for t in header.tensors}
    assert ours == {name: (t["dtype"], t["shape"], len(t["data"])) for name, t in theirs}
    return True


def check_profile(content):
    # Its totals follow its counts, or else most changes would end there.
    with suppress(
        ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError
    ):
        fields = json.loads(content)
        totals = {"tokens": sum(fields["id_counts"]), "documents": sum(fields["lengths"].values())}
        content = json.dumps(fields | totals).encode() if len(content) % 4 else content
    if (profile := unless_refused(decode_profile, content, "")) is None:
        return False
    doubled = unless_refused(profile.__add__, profile) or profile
    assert decode_profile(encode_profile(doubled), "") == doubled
    return True


@functools.cache
def _copy_of(dataset):
    scratch = tempfile.TemporaryDirectory(prefix="tokenloom-fuzz-")
    folder = Location(shutil.copytree(RELEASED / dataset, scratch.name, dirs_exist_ok=True))
    return folder, manifest.read_manifest(folder), scratch


def check_manifest(folder, content):
    found = unless_refused(manifest.parse_manifest, folder, content)
    if found is None or any(manifest.misfits(found)):
        return False
    assert all(os.path.basename(file.name).lstrip(".") == file.name for file in found.files)
    data = Dataset(folder.local_path, found)
    if len(data):
        unless_refused([data.__getitem__, data.loss_mask, data.origin][len(content) % 3], -1)
    return True


def check_shard(dataset, name, content):
    """The manifest gets the file's size and hash, or else every change would end at those."""
    folder, original, _ = _copy_of(dataset)
    file = manifest.StoredFile(name, len(content), hashlib.sha256(content).hexdigest())
    shard = replace(original.shards[0], **{name.partition(".")[2]: file})
    changed = replace(original, shards=(shard, *original.shards[1:]))
    if any(manifest.misfits(changed)):
        return False
    (path := folder.local_path / name).write_bytes(content)
    try:
        data = Dataset(folder.local_path, changed)
        number = sum(content) // 6 % len(data)
        match sum(content) % 6:
            case 0:
                ShardChecker(folder, changed, shard, None).run()
            case 1:
                ids = unless_refused(data.__getitem__, number)
                assert ids is None or len(ids) <= data.tokens
            case 2:
                unless_refused(data.origin, number)
            case 3:
                unless_refused(list, data)
            case 4:
                lengths = unless_refused(getattr, data, "lengths")
                assert lengths is None or len(lengths) == len(data)
            case 5:
                unless_refused(getattr, data, "packs" if "rows" in name else "first_pieces")
    finally:
        shutil.copyfile(RELEASED / dataset / name, path)
    return True
