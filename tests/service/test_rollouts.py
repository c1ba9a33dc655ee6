import pytest
from servers import eventually, serving
from service.trials import ROLLOUTS, ROUTES, answered_by, newest, stock, trained_versions

TEXTS = ["a shuttle", "the loom", "shuttle and shuttle", "wool", ""]


@pytest.fixture(scope="module")
def versions():
    return trained_versions()


@pytest.fixture(scope="module")
def shared(tmp_path_factory, versions):
    path = tmp_path_factory.mktemp("rollouts") / "registry.db"
    _, key = stock(path, versions)
    with serving("chat=chat@prod", "--registry", path) as running:
        running.client.headers.update(key)
        yield running


@pytest.fixture
def server(shared):
    yield shared
    shared.post(f"{ROLLOUTS}/{newest(shared)['id']}/stop")
    eventually(lambda: "tokenloom_rollout_share{" not in shared.get("/metrics").text)


def start(server, version, kind="canary", **plan):
    plan = {"kind": kind, "allow_different_ids": True, **plan}
    answer = server.post(ROLLOUTS, candidate=f"chat@{version}", plan=plan)
    assert answer.status_code == 201, answer.text
    eventually(lambda: "tokenloom_rollout_share{" in server.get("/metrics").text)
    return answer.json()


def findings_after(server, requests):
    eventually(lambda: newest(server)["findings"]["requests"] >= requests)
    return newest(server)["findings"]


def test_a_shadow_compares_and_changes_no_answer(server, versions):
    start(server, 2, "shadow", shares=[1])
    assert {answered_by(server, versions, ROUTES, text) for text in TEXTS} == {1}
    server.post("/v1/encode/batch", texts=TEXTS)
    server.post("/v1/count", text="wool " * 300_000)
    found = findings_after(server, len(TEXTS) + 2)
    old, new = ([versions[n].encode(text) for text in TEXTS * 2] for n in (1, 2))
    assert (found["compared"], found["dropped"], found["errors"]) == (len(old), 1, 0)
    assert found["different_ids"] == sum(map(list.__ne__, old, new)) == 4
    assert found["different_counts"] == 4
    assert found["token_ratio"] == sum(map(len, new)) / sum(map(len, old))
    assert found["latency_ratio"] > 0


def test_other_ids_go_only_to_callers_that_route_by_the_fingerprint(server, versions):
    unasked = server.post(ROLLOUTS, candidate="chat@2", plan={"kind": "canary", "shares": [1]})
    assert unasked.status_code == 409
    made = start(server, 2, shares=[1])
    assert answered_by(server, versions) == 1
    assert answered_by(server, versions, ROUTES) == 2
    for number in (1, 2):
        pin = versions[number].fingerprint
        for headers in (None, ROUTES):
            assert answered_by(server, versions, headers, fingerprint=pin) == number
            assert answered_by(server, versions, headers, version=number) == number
    assert server.post(f"{ROLLOUTS}/{made['id']}/stop").json()["state"] == "stopped"
    eventually(lambda: answered_by(server, versions, ROUTES) == 1)
    assert server.post("/v1/encode", text="", version=2).status_code == 409
    assert server.post(f"{ROLLOUTS}/{made['id']}/stop").status_code == 409
    assert server.post(f"{ROLLOUTS}/999/stop").status_code == 404


def test_callers_stay_in_a_share_that_grows(server, versions):
    def inside():
        callers = {n: ROUTES | {"X-Sticky-Key": f"user {n}"} for n in range(200)}
        return {n for n, headers in callers.items() if answered_by(server, versions, headers) == 2}

    start(server, 2, shares=[0.2, 0.6], step_seconds=0, step_requests=300)
    first = inside()
    assert inside() == first
    for _ in range(300 - 2 * len(first)):
        answered_by(server, versions, version=2)
    eventually(lambda: 'candidate="2",kind="canary",target="chat@prod"} 0.6' in metrics(server))
    second = inside()
    assert first < second
    assert 20 < len(first) < 60 and 95 < len(second) < 145


def metrics(server):
    return server.get("/metrics").text
