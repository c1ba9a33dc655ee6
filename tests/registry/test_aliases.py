import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from msgspec import structs
from sqlalchemy import text

import tokenloom as tl


def at_once(location, job, count=6):
    """Each thread has a Registry of its own. Gives what each returned or raised."""
    barrier = threading.Barrier(count)

    def work(number):
        registry = tl.Registry(location)
        barrier.wait()
        try:
            return job(registry, number)
        except tl.TokenloomError as error:
            return error

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def test_a_breaking_change_needs_the_flag(stocked):
    assert stocked.promote("chat@2", "prod").diff.verdict == "compatible"
    with pytest.raises(tl.TokenloomError, match="allow_breaking") as caught:
        stocked.promote("chat@3", "prod")
    assert (caught.value.diff.verdict, stocked.resolve("chat@prod").number) == ("breaking", 2)
    assert stocked.promote("chat@latest", "prod", allow_breaking=True).previous == 2
    assert [move.verdict for move in stocked.history("chat")] == [None, "compatible", "breaking"]


def test_a_changed_template_is_breaking_though_the_fingerprint_stays(registry, family):
    for template in ("{{ messages }}", "{{ messages }}!"):
        spec = structs.replace(family[0].spec, chat_template=template)
        registry.publish("chat", tl.Tokenizer(spec))
    registry.promote("chat@1", "prod")
    with pytest.raises(tl.TokenloomError, match="breaking change"):
        registry.promote("chat@2", "prod")


def test_prompts_are_replayed_before_the_move(stocked, tmp_path):
    with pytest.raises(tl.TokenloomError, match=r"missing\.jsonl"):
        stocked.promote("chat@2", "prod", replay=tmp_path / "missing.jsonl")
    prompts = tl.Corpus.from_texts(["the loom", "a shuttle", "warp"])
    done = stocked.promote("chat@2", "prod", replay=prompts)
    assert (done.previous, done.diff.corpus.total.prompts, done.diff.corpus.total.changed) == (
        1,
        3,
        1,
    )


def test_rolling_back_undoes_promotions_one_by_one(stocked):
    generator, standing = random.Random(9), [1]
    stocked.promote("chat@3", "staging")
    for _ in range(30):
        if generator.random() < 0.45:
            number = generator.randint(1, 3)
            stocked.promote(f"chat@{number}", "prod", allow_breaking=True)
            standing += [number] * (number != standing[-1])
        elif len(standing) == 1:
            with pytest.raises(tl.TokenloomError, match="nothing to go back to"):
                stocked.rollback("chat@prod")
        else:
            assert stocked.rollback("chat@prod").previous == standing.pop()
        assert stocked.aliases() == {"chat@latest": 3, "chat@prod": standing[-1], "chat@staging": 3}


def test_every_deed_is_in_the_audit_log(stocked):
    stocked.promote("chat@2", "prod", actor="deploy")
    stocked.promote("chat@2", "prod", actor="deploy")
    stocked.rollback("chat@prod", actor="on-call")
    with stocked.database.read() as connection:
        rows = connection.execute(text("SELECT * FROM audit_log ORDER BY id")).all()
    assert [row.action for row in rows] == [*["publish"] * 3, "promote", "promote", "rollback"]
    assert [(row.actor, row.subject) for row in rows[4:]] == [
        ("deploy", "chat@prod"),
        ("on-call", "chat@prod"),
    ]


def test_first_publishers_at_once_get_one_number_each(location, family):
    toks = [tl.Tokenizer(structs.replace(family[0].spec, context_length=n)) for n in (1, 2, 3)]
    made = at_once(location, lambda registry, n: registry.publish("chat", toks[n % 3]).number)
    assert sorted(made[:3]) == [1, 2, 3] and made[3:] == made[:3]


def test_moves_at_once_form_one_chain(stocked, location):
    def churn(registry, seed):
        for number in random.Random(seed).choices([1, 2, 3], k=4):
            registry.promote(f"chat@{number}", "prod", allow_breaking=True)

    assert at_once(location, churn) == [None] * 6
    moves = stocked.history("chat")
    assert len(moves) > 3
    for before, move in pairwise(moves):
        assert move.previous == before.version != move.version
        verdict = "compatible" if (move.previous, move.version) == (1, 2) else "breaking"
        assert move.verdict == verdict


def test_of_those_who_expect_one_version_only_one_moves_it(stocked, location):
    def promote(registry, n):
        return registry.promote(f"chat@{2 + n % 2}", "prod", allow_breaking=True, expect=1)

    def rollback(registry, n):
        return registry.rollback("chat@prod", expect=promoted)

    assert sum("was expected" in str(each) for each in at_once(location, promote)) == 5
    promoted = stocked.resolve("chat@prod").number
    assert sum("was expected" in str(each) for each in at_once(location, rollback)) == 5
    assert [move.version for move in stocked.history("chat")] == [1, promoted, 1]


def test_a_verdict_on_a_replaced_version_moves_nothing(stocked, location):
    def prompts():
        tl.Registry(location).promote("chat@3", "prod", allow_breaking=True)
        yield "the loom"

    with pytest.raises(tl.TokenloomError, match="moved during the replay"):
        stocked.promote("chat@2", "prod", replay=tl.Corpus.from_texts(prompts()))
    assert stocked.resolve("chat@prod").number == 3
