"""The limits of the manual, each at its edge and one past it, under caps on memory and time.

A function makes an input of size `n` and uses it. Limits that take gigabytes to reach are tried
only from beyond, here or in test_bombs.py.
"""

import io
import json
import os
import struct
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import commands
import media_samples
import numpy as np
import pytest
from limits.isolation import cap, start
from PIL import Image

import tokenloom as tl
from tokenloom import media
from tokenloom.errors import UnfilledError
from tokenloom.pipeline.readers import reading
from tokenloom.registry import api_keys, audit_log, rollouts, versions
from tokenloom.registry.database import Database

MIB = 1 << 20
EDGES = {}


def edge(limit, cause, *, step=1):
    def register(use):
        EDGES[use.__name__] = use, limit, limit + step, cause
        return use

    return register


def written(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def tokenizer(vocab=(), **parts):
    model = {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "a": 1, **dict(vocab)}}
    return tl.load(written("tok/tokenizer.json", json.dumps({"model": model, **parts})))


def sequence(members, steps):
    return {"type": "Sequence", members: steps}


def replacing(content):
    return {"type": "Replace", "pattern": {"String": "a"}, "content": content}


def split_by(pattern):
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
    assert tokenizer(pre_tokenizer=split | {"invert": False}).encode("a") == [1]


def nested(n):
    return "[" * n + "]" * n


@edge(3, "an archive inside 3 others")
def archives_in_archives(n):
    name, content = "a.txt", b"kite"
    for _ in range(n):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr(name, content)
        name, content = "a.zip", buffer.getvalue()
    assert list(tl.Corpus(written(name, content))) == ["kite"]


@edge(8 * MIB, "one record is longer than 8 MiB")
def line_under_a_lower_limit(n):
    reading.MOST_RECORD_BYTES = 8 * MIB
    file = written("a.txt", f"kite\n{'a' * n}\n")
    assert [*map(len, tl.Corpus(file, split="line"))] == [4, n]


@edge(MIB, "longer than 1 MiB")
def gitignore(n):
    written("corpus/a.txt", "kite")
    written("corpus/.gitignore", "#" * n)
    assert list(tl.Corpus("corpus", gitignore=True)) == ["kite"]


@edge(2000, "more than 2,000 different fields")
def parquet_fields(n):
    record = {"text": "kite"} | {f"f{number}": 1 for number in range(n - 1)}
    tl.clean(written("a.jsonl", json.dumps(record)), f"out{n}", layout="parquet")


@edge(31, "damaged")
def zstd_window(n):
    """A frame that states a window of 2**n bytes, and has one raw block."""
    frame = b"\x28\xb5\x2f\xfd\0" + bytes([(n - 10) << 3, 4 << 3 | 1, 0, 0]) + b"kite"
    assert list(tl.Corpus(written("a.txt.zst", frame))) == ["kite"]


@edge(2_097_150, "not between 0 and 2097150")
def largest_id(n):
    assert tokenizer({"b": n}).encode("b") == [n]


@edge(32, "over 32 steps")
def normalizers(n):
    tok = tokenizer(normalizer=sequence("normalizers", [{"type": "Lowercase"}] * n))
    assert tok.encode("A") == [1]


@edge(32, "over 32 steps")
def pre_tokenizers(n):
    tok = tokenizer(pre_tokenizer=sequence("pretokenizers", [{"type": "WhitespaceSplit"}] * n))
    assert tok.encode("a a") == [1, 1]


@edge(32, "over 32 steps")
def post_processors(n):
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    tok = tokenizer(post_processor=sequence("processors", [step] * n))
    assert tok.encode("a") == [1]


@edge(64, "nested more than 64 deep")
def sequences_in_sequences(n):
    step = {"type": "Lowercase"}
    for _ in range(n):
        step = sequence("normalizers", [step])
    assert tokenizer(normalizer=step).encode("A") == [1]


@edge(255, "nested more than 256 deep")
def depth_of_a_setting(n):
    written("tok/tokenizer_config.json", f'{{"mine": {nested(n)}}}')
    tokenizer().save(f"saved{n}")


@edge(MIB + 64, "over 64 times as long", step=100)
def growth_of_a_text(n):
    assert tokenizer(normalizer=replacing("b" * n)).encode("a") == [0]


@edge(1000, "over 1,000 times as long")
def growth_in_decoding(n):
    assert tokenizer(decoder=replacing("b" * n)).decode([1]) == "b" * n


@edge(32, "nesting more than 32 deep")
def groups_in_groups(n):
    split_by("(" * n + "a" + ")" * n)


@edge(100_000, "a count may be 100000 at most")
def count_in_a_pattern(n):
    split_by(f"a{{1,{n}}}")


@edge(200_000, "is too large", step=1000)
def parts_of_a_pattern(n):
    # The back-reference keeps it from an automaton.
    split_by(rf"(?:b{{999}}){{{n // 1000 - 2}}}|(.)\1")


@edge(200_000, "repeats too much", step=1000)
def repeats_in_redaction(n):
    patterns = {"LONG": f"(?:b{{1000}}){{{n // 1000}}}"}
    assert list(tl.Corpus.from_texts(["kite"], redact_patterns=patterns)) == ["kite"]


def gguf(*entries):
    """A vocabulary of three tokens, after these entries."""

    def text(content):
        return struct.pack("<Q", len(content)) + content

    tokens = b"".join(map(text, [b"[UNK]", b"[CLS]", b"[SEP]"]))
    own = {
        b"tokenizer.ggml.model": struct.pack("<I", 8) + text(b"bert"),
        b"tokenizer.ggml.tokens": struct.pack("<IIQ", 9, 8, 3) + tokens,
    }
    for number, role in enumerate((b"unknown", b"bos", b"seperator")):
        own[b"tokenizer.ggml.%s_token_id" % role] = struct.pack("<II", 4, number)
    pairs = [*((b"k%d" % number, each) for number, each in enumerate(entries)), *own.items()]
    body = b"".join(text(key) + value for key, value in pairs)
    return b"GGUF" + struct.pack("<IQQ", 3, 0, len(pairs)) + body


@edge(65_536, "claims 65,537 keys")
def gguf_keys(n):
    assert tl.load(written("a.gguf", gguf(*[bytes(5)] * (n - 5)))).vocab_size == 3


@edge(4_194_304, "over 4,194,304 values")
def gguf_values(n):
    # Each key counts too.
    array = struct.pack("<IIQ", 9, 0, n - 13) + bytes(n - 13)
    assert tl.load(written("a.gguf", gguf(array))).vocab_size == 3


@edge(64 * MIB, "over 64 MiB")
def gguf_bytes(n):
    size = n - len(gguf(bytes(12)))
    file = written("a.gguf", gguf(struct.pack("<IQ", 8, size) + bytes(size)))
    assert tl.load(file).vocab_size == 3


def rendered(template):
    tl.encode_chat(tokenizer(), [{"role": "user", "content": "a"}], chat_template=template)


@edge(262_144, "over 262,144 characters")
def length_of_a_template(n):
    rendered("{{ messages[0].content }}".ljust(n))


@edge(4096, "4096 bits")
def number_in_a_template(n):
    rendered(f"{{{{ messages[0].content }}}}{{{{ 2 ** {n - 1} > 0 }}}}")


@edge(2_097_151, "vocab_size")
def vocab_size(n):
    # The size is accepted, though this corpus cannot fill it.
    with suppress(UnfilledError):
        tl.train(tl.Corpus.from_texts(["kite"]), vocab_size=n)


@edge(350, "memory_mb", step=-1)
def least_memory(n):
    tl.train(tl.Corpus.from_texts(["red kite"] * 9), vocab_size=260, memory_mb=n)


@edge(2**31 - 1, "shard_tokens")
def ids_in_a_shard(n):
    tl.build(tl.Corpus.from_texts(["a"]), tokenizer(), f"out{n}", separator="?", shard_tokens=n)


@edge(8, "nested more than 8 deep")
def depth_in_a_recipe(n):
    recipe = written("a.toml", f"vocab_size = {'[' * n}1{']' * n}")
    told = commands.told("run", "--config", recipe, exits=2)
    # No option takes a value that is nested, so the rest is refused for its type.
    if "Give it a whole number" not in told:
        raise tl.TokenloomError(told)


def codebook(**options):
    written("media/a.png", media_samples.saved(media_samples.picture()))
    written("media/a.wav", media_samples.recorded(media_samples.chirp(2)))
    return media.learn(tokenizer(), ["media"], **{"codes": 2} | options)


@edge(32, "patch_size")
def patch_size(n):
    codebook(patch_size=n, image_size=2 * n)


@edge(2048, "image_size")
def image_size(n):
    codebook(patch_size=32, image_size=n)


@edge(32, "frames_per_token")
def frames_per_token(n):
    codebook(frames_per_token=n)


@edge(65_535, "65,535")
def side_of_an_image(n):
    assert media.count(codebook(), [media_samples.saved(Image.new("1", (n, 1)))]) > 2


@edge(80_000_000, "limit is 80,000,000", step=8000)
def pixels(n):
    assert media.count(codebook(), [media_samples.saved(Image.new("1", (8000, n // 8000)))]) > 2


@edge(30 * 60, "30 minutes")
def seconds_of_sound(n):
    assert media.count(codebook(), [media_samples.recorded(np.zeros(n * 1000), 1000)]) > 2


@edge(384_000, "384")
def highest_sample_rate(n):
    assert len(media.encode(codebook(), [media_samples.recorded(np.zeros(n // 10), n)])) > 2


@edge(1000, "1,000|1 kHz", step=-1)
def lowest_sample_rate(n):
    assert len(media.encode(codebook(), [media_samples.recorded(np.zeros(n), n)])) > 2


@edge(100, "1 to 100 printable")
def name_of_a_key(n):
    api_keys.create(Database("a.db"), "k" * n)


@edge(10**12, "tokens_per_minute")
def rate_of_a_key(n):
    api_keys.create(Database("a.db"), f"k{n}", tokens_per_minute=n)


@edge(100, "name")
def name_of_a_tokenizer(n):
    tl.Registry("a.db").publish("t" * n, tokenizer())


@edge(9000, "takes over 10,000 bytes", step=1000)
def version_under_a_lower_limit(n):
    versions._LARGEST_BYTES = 10_000
    written("tok/chat_template.jinja", "a" * n)
    tl.Registry("a.db").publish("t", tokenizer())
    assert tl.Registry("a.db").load("t@latest").encode("a") == [1]


@edge(100, "up to 100 rising")
def shares_of_a_canary(n):
    rollouts.require_sound(rollouts.Plan("canary", tuple((1 + k) / n for k in range(n))))


@edge(10_000, "limit")
def page_of_the_audit_log(n):
    api_keys.create(database := Database("a.db"), f"k{n}")
    assert audit_log.listed(database, limit=n, before=None, action=None)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps mapped memory")
@pytest.mark.parametrize("name", EDGES)
def test_the_limit_is_reached_and_not_passed(name, tmp_path):
    use, within, past, cause = EDGES[name]

    def both():
        os.chdir(tmp_path)
        cap(megabytes=2500 if use is zstd_window else 600, seconds=20)
        use(within)
        with pytest.raises(tl.TokenloomError, match=cause):
            use(past)

    start(both)()


def test_a_mix_of_many_datasets_fits_in_the_open_files_of_a_mac(inputs, output, tmp_path):
    tok = tl.load(inputs / "tokenizer")
    data = tl.build(inputs / "a.jsonl", tok, tmp_path / "tokens", shard_tokens=300)
    assert len(data.manifest.shards) > 64
    code = """
        import tokenloom as tl
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        mix = [tl.open_dataset("tokens") for _ in range(10)]
        print(sum(len(ids) for data in mix for ids in data))
    """
    assert int(output(code)) == 10 * data.tokens
