import json
import shutil

import pytest
from released.documents import DOCUMENTS

import tokenloom as tl
from tokenloom.pipeline import sections


def write_corpus(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def steps(links):
    return sorted((link.product.kind, link.relation, link.source.kind) for link in links)


@pytest.fixture
def made(registry, tmp_path, monkeypatch):
    """web.jsonl trains chat@1, which builds `data`, on which `run/step-9` is trained."""
    monkeypatch.chdir(tmp_path)
    tok = tl.train(write_corpus(tmp_path / "web.jsonl", DOCUMENTS), vocab_size=300)
    registry.publish("chat", tok)
    registry.promote("chat@1", "prod")
    data = tl.build("web.jsonl", tok, "data")
    tok.save("run/step-9")
    registry.record_checkpoint("run/step-9", tokenizer="chat@prod", datasets=["data"])
    return tok, data


def test_the_whole_chain_is_found_from_either_end(registry, made, tmp_path):
    tok, data = made
    chain = [
        ("checkpoint", "recorded against", "tokenizer"),
        ("checkpoint", "trained on", "dataset"),
        ("dataset", "built from", "corpus"),
        ("dataset", "encoded with", "tokenizer"),
        ("tokenizer", "trained on", "corpus"),
    ]
    first, last = registry.lineage("web.jsonl"), registry.lineage(tmp_path / "run/step-9")
    assert (steps(first.downstream), first.upstream) == (chain, ())
    assert (set(last.upstream), last.downstream) == (set(first.downstream), ())
    assert {(link.source.id, link.source.labels) for link in last.upstream} == {
        (tok.provenance["trained"]["corpus"]["sha256"], ("web.jsonl",)),
        (tok.fingerprint, ("chat@1",)),
        (data.id, (str(tmp_path / "data"),)),
    }
    assert {link.version for link in last.upstream} == {None, "chat@1"}


def test_a_dataset_leads_back_through_its_removals_and_appends(registry, made, tmp_path):
    tok, data = made
    fewer = tl.remove(data, 0, "later")
    tl.build(write_corpus(tmp_path / "more.jsonl", ["Owls"]), tok, "later", append=True)
    registry.record_dataset("later")
    links = registry.lineage("later").upstream
    assert [(link.relation, link.source.id) for link in links if link.source.kind == "dataset"] == [
        ("appended to", fewer.id),
        ("reduced from", data.id),
    ]


def test_things_are_known_by_content_and_by_name(registry, made, tmp_path):
    tok, data = made
    tok.save("saved")
    shutil.copytree("data", "copy")
    shutil.rmtree("data")
    shutil.rmtree("run")
    shutil.move("web.jsonl", "moved.jsonl")
    corpus = tok.provenance["trained"]["corpus"]["sha256"]
    for id_, subjects in {
        tok.fingerprint: ["chat", "chat@prod", "saved", tok.fingerprint[:12]],
        data.id: ["data", "copy", data.id],
        corpus: ["web.jsonl", "moved.jsonl", "*.jsonl"],
        str(tmp_path / "run/step-9"): ["run/step-9"],
    }.items():
        for subject in subjects:
            assert [each.id for each in registry.lineage(subject).subjects] == [id_], subject
    write_corpus(tmp_path / "web.jsonl", [text.swapcase() for text in DOCUMENTS])
    for subject in ("web.jsonl", "nothing"):
        with pytest.raises(tl.TokenloomError, match="has no record"):
            registry.lineage(subject)


def test_a_file_that_was_built_in_ranges_is_found(registry, made, tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "SECTION_BYTES", 2000)
    data = tl.build(write_corpus(tmp_path / "big.jsonl", DOCUMENTS * 20), made[0], "big")
    assert len(data.manifest.inputs) > 1
    registry.record_dataset(data)
    assert [link.product.id for link in registry.lineage("big.jsonl").downstream] == [data.id]


def test_parents_are_followed_through_unpublished_edits(registry, made, tmp_path):
    law = write_corpus(tmp_path / "law.jsonl", ["the plaintiff appeals"] * 9)
    middle = tl.extend(made[0], law, new_tokens=5)
    registry.publish("legal", tl.extend(middle, terms=["estoppel"]))
    found = registry.lineage("legal@1").upstream
    assert [(link.relation, link.source.labels) for link in found] == [
        ("extended from", ()),
        ("extended on", ("law.jsonl",)),
        ("extended from", ("chat@1",)),
        ("trained on", ("web.jsonl",)),
    ]
    assert ("legal@1",) in [link.product.labels for link in registry.lineage("chat@1").downstream]
    registry.record_checkpoint("tuned", tokenizer="legal@1", datasets=["data"])


def test_a_dataset_whose_ids_mean_something_else_is_refused(registry, made):
    registry.publish("small", tl.prune(made[0], "web.jsonl", vocab_size=270))
    with pytest.raises(tl.TokenloomError, match="does not extend it"):
        registry.record_checkpoint("wrong", tokenizer="small@1", datasets=["data"])
    assert registry.lineage("small@1").downstream == ()


def test_foreign_provenance_is_kept_and_not_followed(registry, family):
    for number, provenance in enumerate([{"trained": "by me"}, {"extended": {"parent": 3}}]):
        registry.publish(f"m{number}", tl.Tokenizer(family[0].spec, provenance))
        assert registry.load(f"m{number}@1").provenance == provenance
        assert registry.lineage(f"m{number}").upstream == ()
