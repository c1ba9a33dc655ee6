"""The service's page in a browser, against real servers. The texts are model-written."""

import sqlite3
import time
from contextlib import closing

import published
import pytest
from servers import eventually, serving
from service.guarded import bearer, damage, family, stocked

import tokenloom as tl
from tokenloom.registry import api_keys, rollouts
from tokenloom.registry.rollouts import Limits, Plan
from tokenloom.registry.schema import traffic

MARKUP = "</textarea><img src=x onerror=alert(1)><script>alert(1)</script>{{ 7 * 7 }}&amp;"
ODD_NAME = "<b>bert</b>&\"'"
ENGLISH = [f"The weather on day {day} was mild and the roads were clear." for day in range(200)]
RUSSIAN = [f"Погода в день {day} была мягкой." for day in range(60)]


@pytest.fixture(scope="module")
def toks():
    return [published.load(name) for name in ("gpt2", "bert")]


@pytest.fixture(scope="module")
def server():
    with serving(f"gpt2={published.path('gpt2')}", f"{ODD_NAME}={published.path('bert')}") as it:
        yield it


@pytest.fixture
def registry(tmp_path, toks):
    made = tl.Registry(tmp_path / "registry.db")
    made.publish("chat", toks[0])
    made.promote("chat@1", "prod")
    return made


def shows(page, selector, text):
    page.locator(selector).filter(has_text=text).first.wait_for()


def typed(page, text):
    """Both sides, once they show the text."""
    page.locator(".tally").first.wait_for()
    page.get_by_label("Text", exact=True).fill(text)
    eventually(lambda: page.locator(".lines").last.text_content().replace("↵", "") == text, 20)
    return page.locator(".side").all()


def ids_in(side):
    return [int(id_) for id_ in side.locator(".ids code").inner_text().split(",")]


def overflows(page):
    """Whether the page, or a table in it, is wider than what shows of it."""
    wider = "boxes => boxes.some(box => box.scrollWidth > box.clientWidth)"
    return page.locator("html, .scroll").evaluate_all(wider)


def dashboard_of(visit, server, secret=None, **options):
    page = visit(f"{server.url}/", **options)
    if secret:
        page.get_by_label("needs an API key").fill(secret)
        page.keyboard.press("Enter")
    page.get_by_role("link", name="Dashboard").click()
    shows(page, "#figures", "Traffic")
    return page


def test_both_sides_show_the_tokenizers_own_ids(visit, server, toks):
    page, text = visit(f"{server.url}/"), "Hello 🧶 naïve\nworld"
    sides = typed(page, text)
    for side, tok in zip(sides, toks, strict=True):
        ids = list(tok.encode(text))
        assert ids_in(side) == ids
        assert side.locator(".figure").inner_text() == str(len(ids))
    assert "3 in bytes" in sides[0].inner_text()
    assert sides[0].locator("[data-tokens='3']").inner_text() == " 🧶"
    assert "1 unknown" in sides[1].inner_text()
    assert sides[1].locator(".lost").inner_text() == "🧶"

    assert "with 2 special" in sides[1].inner_text()
    page.get_by_label("Add special tokens").uncheck()
    eventually(lambda: ids_in(sides[1]) == toks[1].encode(text, add_special_tokens=False), 20)
    page.get_by_label("Second tokenizer").select_option("gpt2")
    eventually(lambda: ids_in(sides[1]) == ids_in(sides[0]), 20)
    page.get_by_label("List every token").check()
    shows(page, ".side tbody tr", "\\xf0\\x9f")
    shows(page, ".side tbody tr", "·naïve")


def test_each_line_has_its_own_direction(visit, server):
    gpt2, bert = typed(visit(f"{server.url}/"), "left\nكل لغة\n  indented")
    directions = "lines => lines.map(line => getComputedStyle(line).direction)"
    for side in (gpt2, bert):
        assert side.locator(".lines .tokens").evaluate_all(directions) == ["ltr", "rtl", "ltr"]


def test_text_and_names_stay_text(visit, server):
    page = visit(f"{server.url}/")
    page.get_by_label("List every token").check()
    typed(page, MARKUP)
    assert page.get_by_label("Second tokenizer").input_value() == ODD_NAME
    page.get_by_role("link", name="Dashboard").click()
    shows(page, "#figures h3", ODD_NAME)
    assert page.locator("main :is(img, script, b)").count() == 0
    policy = server.get("/").headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_empty_states_and_the_playground_is_no_traffic(visit):
    # The shared server has counted the other tests' refusals.
    with serving(f"gpt2={published.path('gpt2')}", f"bert={published.path('bert')}") as server:
        page = visit(f"{server.url}/")
        typed(page, "some text")
        page.get_by_label("Text", exact=True).fill("")
        shows(page, ".result", "Type some text")
        page.get_by_role("link", name="Dashboard").click()
        for words in ("No requests yet", "no baseline", "No shadow or canary"):
            shows(page, "#figures", words)
        page.close()


def test_a_long_text_is_refused_until_it_is_shortened(visit, server):
    page = visit(f"{server.url}/", expected="status of 413")
    page.get_by_label("Text", exact=True).fill("a" * 5001)
    shows(page, "[role=alert]", "at most 5,000")
    typed(page, "short")
    assert page.locator("#fault").is_hidden()


def test_the_keyboard_reaches_everything(visit, server):
    page = visit(f"{server.url}/")
    page.locator("summary").wait_for()
    stops = []
    for _ in range(8):
        page.keyboard.press("Tab")
        stops.append(page.evaluate("document.activeElement.localName"))
    assert stops == ["a", "a", "textarea", "input", "input", "select", "select", "summary"]
    page.get_by_role("link", name="Dashboard").press("Enter")
    shows(page, "#figures", "Traffic")


def test_a_key_is_asked_for_and_kept_out_of_urls(visit, registry, tmp_path):
    made = api_keys.create(registry.database, "reader")
    with serving("--registry", tmp_path / "registry.db") as server:
        assert server.get("/page/dashboard").status_code == 401
        page, urls = visit(f"{server.url}/", expected="status of 401"), []
        page.on("request", lambda request: urls.append(request.url))
        assert "chat" not in page.locator("body").inner_text()
        for key, answer in (("ключ", "no API key"), ("wrong", "key")):
            page.keyboard.press("Control+A")
            page.keyboard.insert_text(key)
            page.keyboard.press("Enter")
            shows(page, "[role=alert]", answer)
        eventually(lambda: urls and page.locator("#key-form").is_visible(), 20)
        page.keyboard.insert_text(f" {made.secret} ")
        page.keyboard.press("Enter")
        shows(page, ".tally", "tokens")
        kept = page.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")
        assert made.secret not in "".join([*urls, page.url, kept, page.content()])

        page.get_by_role("link", name="Dashboard").click()
        shows(page, "#figures", "Traffic")
        api_keys.revoke(registry.database, made.key.id)
        page.get_by_label("needs an API key").wait_for()
        # Or it would go on asking a server that has stopped.
        page.close()


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (360, "dark")])
def test_the_dashboard_follows_the_server(visit, registry, toks, tmp_path, width, scheme):
    registry.publish("chat", toks[1])
    tl.profile(tl.Corpus.from_texts(ENGLISH), tokenizer=toks[0]).save(tmp_path / "baseline")
    options = "--registry", tmp_path / "registry.db", "--baseline", f"chat={tmp_path / 'baseline'}"
    with serving("chat=chat@prod", *options) as server:
        page = visit(f"{server.url}/", width=width, color_scheme=scheme, expected="net::ERR_")
        typed(page, "x" * 300)
        assert not overflows(page)
        page.get_by_role("link", name="Dashboard").click()
        shows(page, "#figures", "No requests yet")

        for text in RUSSIAN:
            server.post("/v1/encode", text=text).raise_for_status()
        limits = Limits(unknown_rise=None)
        plan = Plan("canary", (0.25, 1.0), limits=limits, allow_different_ids=True)
        rollouts.start(registry, "chat@2", "prod", plan)
        shows(page, ".model td:nth-child(2)", str(len(RUSSIAN)))
        shows(page, ".finding", "left its baseline")
        shows(page, "#figures tr", "Cyrillic")
        shows(page, "[aria-current=step]", "25%")
        assert "Token " in page.locator("#figures article").first.inner_text()
        assert page.locator(".plot").count() == 3
        shows(page, "article h3", "Canary 1 of chat@prod")
        shows(page, "article", "The change is breaking")
        assert not overflows(page)

        table = page.get_by_role("group", name="Table of traffic")
        table.focus()
        server.post("/v1/encode", text="one more").raise_for_status()
        shows(page, ".model td:nth-child(2)", str(len(RUSSIAN) + 1))
        assert table.evaluate("table => table === document.activeElement")

        server.stop()
        shows(page, "[role=alert]", "does not answer")
        assert page.locator(".model").is_visible()


def test_failures_show_and_no_width_cuts_a_figure(visit, tmp_path):
    registry = stocked(location := tmp_path / "registry.db")
    registry.promote("chat@2", "next")
    damage(location, 2)
    minute = int(time.time()) // 60 * 60
    with registry.database.write() as connection:
        for ago in (10, 9, 4):
            for figure, amount in {
                "requests": 10**7,
                "within 0.01": 10**7,
                "tokens": 10**11,
            }.items():
                row = minute - 60 * ago, "chat@prod", "/v1/encode/batch", figure, amount
                connection.execute(traffic.insert().values(row))
    with serving(f"--registry={location}") as server:
        for model in ("chat@next", "chat@next", "zebra"):
            server.post("/v1/count", model=model, text="a")
        page = dashboard_of(visit, server)
        shows(page, ".finding.problem", "chat@next cannot load version 2")
        shows(page, ".finding.problem", "chat@next failed 2 requests")
        shows(page, "#figures tr", "404 unknown_model No model chosen, /v1/count")

        lines = page.get_by_role("img", name="Latency").locator("polyline")
        assert lines.evaluate_all("lines => lines.map(line => line.points.length)") == [4, 2]
        for width in (320, 390, 700, 961, 1200):
            page.set_viewport_size({"width": width, "height": 800})
            assert not overflows(page), width

        page.get_by_role("link", name="Playground").click()
        shows(page, ".side", "cannot load this model")
        shows(page, ".side .tally", "tokens")
        # Or it would go on asking a server that has stopped.
        page.close()


def test_the_page_says_why_its_figures_stand_still_and_why_text_drifted(visit, tmp_path):
    registry = stocked(tmp_path / "registry.db")
    secret = api_keys.create(registry.database, "reader").secret
    tl.profile(tl.Corpus.from_texts(["abc"] * 99), tokenizer=family()[0]).save(tmp_path / "usual")
    options = f"--registry={registry.database.path}", f"--baseline=chat={tmp_path / 'usual'}"
    with serving(*options) as server:
        page = dashboard_of(visit, server, secret)
        page.evaluate("getSelection().selectAllChildren(document.querySelector('#figures h2'))")
        server.post("/v1/count", bearer(secret), text="a")
        page.get_by_text("paused while text is selected").wait_for()
        assert page.evaluate("String(getSelection())").startswith("Traffic")
        page.get_by_role("heading", name="Tokenizer service").click()
        shows(page, ".model td:nth-child(2)", "1")
        assert page.locator("#paused").is_hidden()

        with closing(sqlite3.connect(registry.database.path, timeout=60)) as blocker:
            blocker.execute("BEGIN EXCLUSIVE")
            shows(page, ".finding", "database is locked")
            assert page.locator("#fault").is_hidden()
        page.locator(".finding").wait_for(state="detached")

        # A read key learns why, but not the callers' words.
        server.post("/v1/encode/batch", bearer(secret), texts=["xqz"] * 40).raise_for_status()
        shows(page, ".finding", "differ from the baseline in their tokens (divergence")
        shows(page, "#figures article", "only an admin key shows them")
        assert page.locator("#figures article table").count() == 0
        # Or it would go on asking a server that has stopped.
        page.close()
