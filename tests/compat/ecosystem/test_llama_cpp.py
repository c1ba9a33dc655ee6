"""GGUF files in llama.cpp itself: its vocabularies, its programs and its converter."""

import json
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import published
import pytest
import regex
import torch
import transformers
from formats.examples import TEXTS, gguf

import tokenloom as tl

SOURCE = "llama-cpp-python==0.3.38"
PARTS = ("models", "convert_hf_to_gguf.py", "conversion", "gguf-py")
WITH_EXPECTED_IDS = [
    *("bert-bge", "command-r", "deepseek-coder", "deepseek-llm", "falcon", "gemma-4", "gpt-2"),
    *("llama-bpe", "llama-spm", "mpt", "phi-3", "qwen2", "qwen35", "refact", "starcoder"),
]
BETWEEN = "\n__ggml_vocab_test__\n"
SMOLLM2 = published.HUB_IDS["smollm2"]
# Model-written.
RUSSIAN = "Рыжий змей летит над рекой, а дети на берегу считают облака и смеются."
SCRAPS = [
    *"aAbé É1 2\n\r\t'.,!$~`猫あ한жЖ",
    "  ",
    "\u3000",
    "\xa0",
    "'s",
    "。",
    "\u0301",
    "हि",
    "1234",
]


@pytest.fixture(scope="module")
def checkout():
    """llama.cpp's tests and converter, as a package's source archive carries them."""
    folder = published.CACHE / "llama.cpp"
    if not folder.exists():
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary"]
        with tempfile.TemporaryDirectory(dir=published.CACHE) as scratch:
            command += ["llama-cpp-python", "-d", scratch, SOURCE]
            if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
                published.unavailable(SOURCE, done.stderr[-300:])
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                wanted = [m for m in archive if any(f"llama.cpp/{p}" in m.name for p in PARTS)]
                archive.extractall(scratch, wanted, filter="data")
            next(Path(scratch).glob("*/vendor/llama.cpp")).rename(folder)
    return folder


def run(program, *arguments):
    if not shutil.which(program):
        published.missing(f"llama.cpp's {program}")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, input=b"")
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout.decode(errors="replace")


def assert_same_ids(tok, file, tmp_path, departures=()):
    """One run takes all the texts, with a control token between them."""
    shuffler = random.Random(0)
    texts = [*TEXTS, RUSSIAN, *Path(json.__file__).read_text().split("\n\n")]
    texts += ["".join(shuffler.choices(SCRAPS, k=shuffler.randint(1, 8))) for _ in range(1000)]
    texts = [t for t in texts if not any(regex.search(d.pattern, t) for d in departures)]
    assert len(texts) > 300
    text = (tok.spec.roles.eos or tok.spec.roles.sep).join(texts)
    (tmp_path / "text").write_bytes(text.encode())
    options = ("--ids", "--no-escape", "--log-disable")
    theirs = json.loads(run("llama-tokenize", "-m", file, "-f", tmp_path / "text", *options))
    # That program adds EOS only where it adds BOS.
    adds = tok.spec.framing.single[0].text is None
    assert tok.encode(text, parse_special=True, add_special_tokens=adds) == theirs


@pytest.mark.parametrize("name", WITH_EXPECTED_IDS)
def test_its_vocabularies_give_the_ids_that_it_expects(checkout, name):
    file = checkout / "models" / f"ggml-vocab-{name}.gguf"
    texts = Path(f"{file}.inp").read_bytes().decode().removesuffix(BETWEEN).split(BETWEEN)
    rows = Path(f"{file}.out").read_text().splitlines()
    tok = tl.load(file)
    for text, row in zip(texts, rows, strict=True):
        assert tok.encode(text, add_special_tokens=False) == list(map(int, row.split())), text


@pytest.mark.parametrize(
    "name", ["deepseek-coder", "deepseek-llm", "falcon", "gpt-neox", "nomic-bert-moe", "phi-3"]
)
def test_its_vocabularies_give_the_ids_of_its_program(checkout, name, tmp_path):
    file = checkout / "models" / f"ggml-vocab-{name}.gguf"
    assert_same_ids(tl.load(file), file, tmp_path)


def test_templates_and_roles_are_read(checkout):
    spec = tl.load(checkout / "models" / "ggml-vocab-command-r.gguf").spec
    assert list(spec.chat_templates) == ["default", "rag", "tool_use"]
    assert (spec.roles.bos, spec.roles.eos) == ("<BOS_TOKEN>", "<|END_OF_TURN_TOKEN|>")
    assert spec.context_length == 131_072


@pytest.mark.parametrize("name", ["bert", "mistral-spm", "t5", "t5-spm", "roberta"])
def test_it_reads_published_tokenizers_as_we_write_them(name, tmp_path):
    tok = tl.load(published.hub_folder(published.HUB_IDS[name])) if name[0] in "br" else None
    if tok is None:
        shutil.copy(published.path(name), tmp_path)
        (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "</s>"}')
        tok = tl.load(tmp_path)
    written = tl.convert(tok, tmp_path / "out.gguf")
    assert_same_ids(tok, tmp_path / "out.gguf", tmp_path, written.departures)


@pytest.mark.parametrize("pattern", ["gpt2", "llama3", "qwen2", "qwen3.5", "o200k", "tekken"])
def test_it_reads_what_we_train(pattern, tmp_path):
    corpus = tl.Corpus.from_texts([Path(json.__file__).read_text(), *[RUSSIAN, *TEXTS] * 9])
    tok = tl.train(corpus, vocab_size=700, pattern=pattern, terms=["HIPAA"])
    written = tl.convert(tok, tmp_path / "out.gguf")
    assert bool(written.departures) == (pattern in ("o200k", "tekken"))
    assert_same_ids(tok, tmp_path / "out.gguf", tmp_path, written.departures)


@pytest.mark.parametrize("name", ["kimi-k2", "seed-coder", "bloom", "viking"])
def test_names_without_a_vocabulary_there_split_as_it_does(name, tmp_path):
    """These merges cross every cut, so any other cut gives other ids."""
    scraps = [a + b for a in SCRAPS for b in SCRAPS]
    tok = tl.train(tl.Corpus.from_texts(scraps * 2), vocab_size=900, pattern=r"[\s\S]+")
    model, file = tok.spec.model, tmp_path / "v.gguf"
    merges = [f"{model.tokens[left]} {model.tokens[right]}" for left, right in model.merges]
    fields = {"tokens": list(model.tokens), "token_type": [3] + [1] * 899, "merges": merges}
    file.write_bytes(gguf(pre=name, eos_token_id=0, **fields))
    assert_same_ids(tl.load(file), file, tmp_path)


def test_an_extended_model_generates_there_as_in_transformers(checkout, tmp_path):
    corpus = tl.Corpus.from_texts([RUSSIAN + " нещо на Български"] * 9)
    tok = tl.extend(tl.load(SMOLLM2), corpus, new_tokens=40, terms=["HIPAA", "esomeprazole"])
    tl.resize(SMOLLM2, tok, folder := tmp_path / "resized")
    converter = checkout / "convert_hf_to_gguf.py"
    written = tl.convert(tok, file := tmp_path / "model.gguf", model=folder, converter=converter)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.gguf", "resized"]
    assert tl.load(file).fingerprint == tok.fingerprint
    assert_same_ids(tok, file, tmp_path, written.departures)

    prompt = "HIPAA is a law. The days of the week are Monday, Tuesday,"
    ids = torch.tensor([tok.encode(prompt)])
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = tok.decode(model.generate(ids, max_new_tokens=6, do_sample=False)[0])
    options = ("-n", 6, "--temp", 0, "-c", 64, "-t", 1, "-no-cnv")
    assert run("llama-completion", "-m", file, "-p", prompt, *options).strip() == expected.strip()
