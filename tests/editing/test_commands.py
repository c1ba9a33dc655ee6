"""extend, prune and rename on the command line."""

import json

import commands
import pytest
from editing.material import invented, parent

import tokenloom as tl

TEXT = "\n".join(invented("aeioukqxz", "seen"))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    parent("small").save(folder)
    return folder


def test_extend_prints_the_gain_on_piped_text(small, tmp_path):
    told = commands.told("extend", "-t", small, "-o", tmp_path, "--new-tokens", 50, stdin=TEXT)
    assert "600 -> 650" in told
    assert f"{tl.load(small).count(TEXT):,} -> {tl.load(tmp_path).count(TEXT):,} (-" in told


def test_extend_takes_terms_alone_and_writes_nothing_if_one_is_refused(small, tmp_path):
    terms, out = tmp_path / "terms.txt", tmp_path / "out"
    terms.write_text("HIPAA\ntwo words\n")
    assert "' words'" in commands.told("extend", "-t", small, "-o", out, "--terms", terms, exits=2)
    assert not out.exists()
    terms.write_text("HIPAA\n")
    told = json.loads(commands.told("extend", "-t", small, "-o", out, "--terms", terms, "--json"))
    assert (told["vocab_size"], told["after"]["tokens"]) == (605, 2)
    assert tl.load(out).encode("HIPAA HIPAA") == [603, 604]


def test_prune_leaves_the_id_map_in_the_folder(small, tmp_path):
    told = commands.told("prune", __file__, "-t", small, "-o", tmp_path, "--vocab-size", 300)
    assert "600 -> 300" in told
    record = json.loads((tmp_path / "tokenloom.json").read_bytes())["provenance"]["pruned"]
    assert record["new_ids"].count(None) == 300


def test_rename_keeps_the_id(small, tmp_path):
    told = commands.told(
        "rename", "<|reserved_1|>", "<|tool|>", "-t", small, "-o", tmp_path, "--json"
    )
    assert json.loads(told)["id"] == tl.load(tmp_path).token_to_id("<|tool|>") == 2
