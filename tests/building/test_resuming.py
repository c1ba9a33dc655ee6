"""What a second run makes of an unfinished one."""

import json
import os
import time
from unittest.mock import Mock

import pytest
from building import jobs
from building.jobs import build, files, parts

import tokenloom as tl
from tokenloom.io import Location, publishing


def stopped(*job, **options):
    with pytest.raises(KeyboardInterrupt):
        build(*job, progress=jobs.stop_after_encoding, **options)


def same_as_afresh(corpus, tokenizer, out, **options):
    build(corpus, tokenizer, out, **options)
    build(corpus, tokenizer, out.with_name("afresh"), **options)
    return files(out) == files(out.with_name("afresh"))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"shard_tokens": 99_999}, "shard_tokens was 500000000 and is now 99999"),
        ({"shuffle": 1}, "shuffle was None and is now 1"),
        ({"cleaning": {"dedup": "exact"}}, "dedup was None and is now 'exact'"),
        ({"cleaning": {"text_field": "id"}}, "text_field was None"),
        ({"separator": "<|im_start|>"}, "separator"),
    ],
)
def test_other_options_are_named_and_need_overwrite(corpus, tokenizer, tmp_path, options, named):
    stopped(corpus, tokenizer, tmp_path / "out")
    before = parts(tmp_path)
    with pytest.raises(tl.TokenloomError, match=f"{named}.*--overwrite"):
        build(corpus, tokenizer, tmp_path / "out", **options)
    assert parts(tmp_path) == before
    assert same_as_afresh(corpus, tokenizer, tmp_path / "out", overwrite=True, **options)


def test_another_tokenizer_is_refused(corpus, tokenizer, tmp_path):
    stopped(corpus, tokenizer, tmp_path / "out")
    with pytest.raises(tl.TokenloomError, match="tokenizer was"):
        tl.build(corpus, tl.train(corpus / "a.jsonl", vocab_size=300), tmp_path / "out")


def test_overwrite_with_the_same_options_still_resumes(corpus, tokenizer, tmp_path):
    stopped(corpus, tokenizer, tmp_path / "out", overwrite=True, threads=1)
    before = parts(tmp_path)
    stopped(corpus, tokenizer, tmp_path / "out", overwrite=True, threads=3)
    assert parts(tmp_path) == before != {}


def test_shards_that_were_written_during_encoding_are_kept(corpus, tokenizer, tmp_path):
    def stop(stage, done, total):
        for _ in range(3000 if done == total else 0):
            if any(tmp_path.glob(".*/parts/early-*")):
                raise KeyboardInterrupt
            time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        build(corpus, tokenizer, out := tmp_path / "out", shard_tokens=400_000, progress=stop)
    (first,) = tmp_path.glob(".*/output/shard-00000.bin")
    written = first.stat().st_mtime_ns
    assert same_as_afresh(corpus, tokenizer, out, shard_tokens=400_000)
    assert (out / first.name).stat().st_mtime_ns == written


def rewrite_keeping_size_and_time(path):
    status = path.stat()
    path.write_bytes(path.read_bytes().replace(b"the", b"THE"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("name", "act"),
    [
        ("a.jsonl", rewrite_keeping_size_and_time),
        ("0.jsonl", lambda path: path.write_bytes(jobs.records(9, 20))),
        ("a.jsonl", os.unlink),
    ],
)
def test_only_inputs_that_differ_are_done_again(corpus, tokenizer, tmp_path, caplog, name, act):
    job, options = (corpus, tokenizer, tmp_path / "out"), {"cleaning": {"dedup": "exact"}}
    stopped(*job, **options)
    before = parts(tmp_path)
    act(corpus / name)
    stopped(*job, **options)
    assert "Its inputs have changed since then" in caplog.text
    assert before.items() & parts(tmp_path).items()
    assert same_as_afresh(*job, **options)


@pytest.mark.parametrize("late", [False, True], ids=["before it is read", "after"])
def test_an_input_that_changes_during_the_run_stops_it(corpus, tokenizer, tmp_path, late):
    def meddle(stage, done, total):
        if done == (total if late else 0):
            rewrite_keeping_size_and_time(corpus / "a.jsonl")

    with pytest.raises(tl.TokenloomError, match=r"a\.jsonl changed"):
        build(corpus, tokenizer, tmp_path / "out", progress=meddle)
    assert same_as_afresh(corpus, tokenizer, tmp_path / "out")


def test_a_run_trains_again_only_if_its_inputs_changed(corpus, tmp_path):
    def stages():
        seen = set()
        with pytest.raises(KeyboardInterrupt):
            tl.run(
                corpus,
                tmp_path / "out",
                vocab_size=300,
                progress=lambda *at: (seen.add(at[0]), jobs.stop_after_encoding(*at)),
            )
        return seen

    assert "merging" in stages()
    assert "merging" not in stages()
    with pytest.raises(tl.TokenloomError, match="vocab_size was 300 and is now 301"):
        tl.run(corpus, tmp_path / "out", vocab_size=301)
    (corpus / "c.txt").write_text("zq " * 100_000)
    assert tl.run(corpus, tmp_path / "out", vocab_size=300).tokenizer.count(" zq") == 1


def test_bad_input_does_not_block_other_options(corpus, tokenizer, tmp_path):
    (corpus / "d.jsonl").write_bytes(jobs.records(4, 300) + b"oops\n")
    with pytest.raises(tl.TokenloomError, match=r"d\.jsonl, line 301"):
        build(corpus, tokenizer, tmp_path / "out")
    assert parts(tmp_path)
    build(corpus, tokenizer, tmp_path / "out", {"skip_bad": True})
    assert json.loads((tmp_path / "out/skipped.jsonl").read_bytes())["line"] == 301


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 9)])
def test_damaged_work_is_done_again(corpus, tokenizer, tmp_path, harm):
    stopped(corpus, tokenizer, tmp_path / "out")
    for path in sorted(tmp_path.glob(".*/*/*"))[::2]:
        harm(path)
    assert same_as_afresh(corpus, tokenizer, tmp_path / "out")


def test_a_receipt_that_still_decodes_after_damage_is_not_believed(corpus, tokenizer, tmp_path):
    stopped(corpus, tokenizer, tmp_path / "out")
    (receipt,) = (path for path in tmp_path.glob(".*/*/*.log") if b"c.txt" in path.read_bytes())
    receipt.write_bytes(receipt.read_bytes().replace(b"c.txt", b"d.txt"))
    assert same_as_afresh(corpus, tokenizer, tmp_path / "out")


def stopped_before_publishing(corpus, tokenizer, out):
    build(corpus / "c.txt", tokenizer, out, validation=1e-9)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(publishing, "_carry_out", Mock(side_effect=KeyboardInterrupt))
        build(corpus / "c.txt", tokenizer, out, overwrite=True)


def test_a_damaged_journal_removes_nothing(corpus, tokenizer, tmp_path):
    stopped_before_publishing(corpus, tokenizer, out := tmp_path / "out")
    (own := out / "val-profile.jsox").write_bytes((out / "val-profile.json").read_bytes())
    (journal,) = tmp_path.glob(f".*/{publishing.JOURNAL}")
    assert b"val-profile.json" in journal.read_bytes()
    journal.write_bytes(journal.read_bytes().replace(b"val-profile.json", b"val-profile.jsox"))
    assert tl.verify(build(corpus / "c.txt", tokenizer, out, overwrite=True))
    assert own.exists()


@pytest.mark.parametrize("store", ["", "memory://"])
def test_a_file_that_the_user_put_there_before_resuming_stays(corpus, tokenizer, tmp_path, store):
    stopped_before_publishing(corpus, tokenizer, out := f"{store}{tmp_path}/out")
    (own := Location(out) / "profile.json").write(b"mine")
    with pytest.raises(tl.TokenloomError, match=r"profile\.json appeared"):
        build(corpus / "c.txt", tokenizer, out, overwrite=True)
    assert own.read() == b"mine"
    own.unlink()
    assert tl.verify(build(corpus / "c.txt", tokenizer, out, overwrite=True))


@pytest.mark.parametrize(
    "content", [b"{", b'{"options": {"\xff": 1}}', b'{"x":' + b"[" * 9999], ids=len
)
def test_a_damaged_plan_or_lease_holds_nothing_up(corpus, tokenizer, tmp_path, content):
    out = Location(f"memory://{tmp_path.name}")
    stopped(corpus / "c.txt", tokenizer, out.address)
    for name in ("plan-4", "leases/theirs"):
        (out / ".tokenloom-partial-work" / name).write(content)
    assert tl.verify(build(corpus / "c.txt", tokenizer, out.address))


def test_an_earlier_releases_work_is_not_taken_for_ours(corpus, tokenizer, tmp_path, caplog):
    stopped(corpus, tokenizer, tmp_path / "out")
    (plan,) = tmp_path.glob(".*/plan-*")
    plan.rename(plan.with_name("plan.json"))
    assert same_as_afresh(corpus, tokenizer, tmp_path / "out")
    assert "Resuming" not in caplog.text


def test_saving_a_tokenizer_there_leaves_an_unfinished_build_alone(corpus, tokenizer, tmp_path):
    stopped(corpus, tokenizer, tmp_path / "out")
    before = parts(tmp_path)
    tl.load(tokenizer).save(tmp_path / "out", overwrite=True)
    assert parts(tmp_path) == before != {}


def test_the_work_folder_is_not_part_of_the_corpus(corpus, tokenizer, tmp_path):
    build(corpus, tokenizer, tmp_path / "whole")
    stopped(corpus, tokenizer, corpus / "out")
    build(corpus, tokenizer, corpus / "out")
    assert files(corpus / "out") == files(tmp_path / "whole")


def test_dropped_documents_are_listed_as_one_pass_lists_them(corpus, tokenizer, tmp_path):
    cleaning = {"dedup": "near", "min_chars": 1100}
    data = build(corpus, tokenizer, tmp_path / "out", cleaning)
    tok, texts = tl.load(tokenizer), list(tl.Corpus(corpus, **cleaning))
    assert [tok.decode(ids[:-1]) for ids in data] == texts
    rows = list(map(json.loads, (tmp_path / "out/dropped.jsonl").read_bytes().splitlines()))
    assert len(rows) + len(texts) == 301
    places = [row[key] for row in rows for key in ("document", "survivor") if key in row]
    numbered = [place for place in places if "id" in place]
    assert max(place["line"] for place in numbered) > 190
    assert all(place["id"].endswith(f"-{place['line'] - 1}") for place in numbered)


def test_a_file_listed_twice_keeps_its_first_copy(corpus, tokenizer, tmp_path):
    once = build(corpus / "a.jsonl", tokenizer, tmp_path / "once", {"dedup": "exact"})
    twice = build([corpus / "a.jsonl"] * 2, tokenizer, tmp_path / "twice", {"dedup": "exact"})
    assert twice.manifest.shards == once.manifest.shards


def test_a_long_document_is_redacted_and_its_copy_dropped(tokenizer, tmp_path):
    text = "Write to ann@example.com today. " + "And so on. " * 800_000
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path in paths:
        path.write_text(text)
    cleaning = {"dedup": "exact", "redact": ["email"]}
    data = build(paths, tokenizer, tmp_path / "out", cleaning, validation=1e-9)
    assert [tl.load(tokenizer).decode(ids[:-1]) for ids in data] == [*tl.Corpus(paths, **cleaning)]
    assert data.manifest.cleaning == {"dropped": {"exact_duplicate": 1}, "redacted": {"email": 2}}
