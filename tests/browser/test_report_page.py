"""The report's page in a browser. The sample texts are model-written."""

import itertools
import json
import re
import shlex

import published
import pytest
import reports

import tokenloom as tl
from tokenloom.audit.report import results
from tokenloom.audit.report.page import render_page

HOSTILE = (
    '"><img src=x onerror=alert(1)></title></script></svg><script>alert(2)</script>'
    "<!--{{ 7*7 }}&amp;' onfocus='alert(3)"
)
ARABIC = ("الكت", "اب", " على", " الطاولة")
# The lowest ratio of any text to what lies behind it, as WCAG defines contrast.
LEAST_CONTRAST = """() => {
  const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
    .map((v) => (v /= 255) <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
    .reduce((sum, v, at) => sum + v * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  return Math.min(...[...document.body.querySelectorAll("*")]
    .filter((node) => [...node.childNodes].some((c) => c.nodeType === 3 && c.data.trim()))
    .map((node) => {
      const style = getComputedStyle(node);
      const ink = node instanceof SVGElement ? style.fill : style.color;
      const ratio = luminance(ink) / luminance(behind(node));
      return Math.max(ratio, 1 / ratio);
    }));
}"""


def saying(text):
    """A report with every section, and with `text` wherever a user's text can stand."""
    word = results.Word(text, 50, 2, (text, text), extendable=True)
    group = reports.group(
        text,
        loss=reports.loss(unknown_tokens=90, unknown_share=0.01, lost_share=0.02),
        words=reports.words(word),
        example=reports.example(text, text, decoded=text),
    )
    entries = (results.Entry(1, text, 1, "email"),)
    lists = ("commonest", "unused_examples", "rare_examples", "unreachable_examples", "personal")
    tok = reports.tokenizer(
        text,
        overall=group,
        **dict.fromkeys(("languages", "domains", "sources"), (group, reports.group("en"))),
        vocabulary=reports.vocabulary(
            **dict.fromkeys(lists, entries), repeats=(results.Repeat(text, (1, 2), 3),)
        ),
        lost_characters=(results.LostCharacter(text, 1),),
        parity=reports.parity({text: 3.0}),
        glossary=results.Glossary(0.0, 2.0, (results.Term(text, 2, (text, text), False),)),
        code=reports.code(example=group.example),
    )
    return reports.report(tok, tok, tok, corpus=(text,), notes=(text,))


def many_languages(count):
    ratios = {f"l{number:03}": 1.01 + number / 100 for number in range(count)}
    groups = tuple(map(reports.group, ratios))
    return reports.report(reports.tokenizer(languages=groups, parity=reports.parity(ratios)))


@pytest.fixture
def show(visit, tmp_path):
    numbers = itertools.count()

    def shown(report, **options):
        file = tmp_path / f"{next(numbers)}.html"
        file.write_text(render_page(report), encoding="utf-8")
        return visit(file.as_uri(), **options)

    return shown


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def as_printed(page):
    if page.context.browser.browser_type.name == "chromium":
        page.emulate_media(media="print")
        return
    # Firefox cannot be told to, so the rules for paper and for the screen change places.
    page.evaluate("""() => {
      for (const { media } of document.styleSheets[0].cssRules) {
        if (media) media.mediaText = media.mediaText
          .replace(/print|screen/, (name) => (name === "print" ? "screen" : "print"));
      }
    }""")


def tab_to(page, target):
    for _ in range(100):
        page.keyboard.press("Tab")
        if target.evaluate("(node) => node === document.activeElement"):
            assert target.evaluate("(node) => getComputedStyle(node).outlineStyle") == "solid"
            return
    pytest.fail(f"Tab never reaches {target}")


def test_findings_come_first_and_every_link_has_its_section(show):
    page = show(saying("word"))
    sections = page.locator("main > section").evaluate_all("(all) => all.map((s) => '#' + s.id)")
    assert sections[:3] == ["#findings", "#charts", "#samples"]
    assert page.locator("nav a").evaluate_all("(all) => all.map((a) => a.hash)") == sections
    assert page.locator(".finding").count() == page.locator(".finding code").count() > 3


def test_a_phone_shows_no_part_of_a_figure(show):
    cut = """(tables, left) => tables.flatMap((table) => {
        table.scrollTo(left, 0);
        const { right } = table.getBoundingClientRect();
        const names = table.querySelector("tbody .name").getBoundingClientRect().right;
        return [...table.querySelectorAll("td[data-value]")].filter((cell) => {
          const box = cell.getBoundingClientRect();
          return [names, right].some((edge) => box.left < edge - 2 && edge + 2 < box.right);
        }).map((cell) => table.ariaLabel + cell.textContent);
    })"""
    tables = show(saying("word"), width=360).locator(".scroll:not(:has(.pieces))")
    assert tables.evaluate_all("(all) => all.some((it) => it.scrollWidth > it.clientWidth)")
    for left in (0, 150, 9999):
        assert tables.evaluate_all(cut, left) == []


def test_hostile_text_makes_the_same_elements_as_plain_text(show):
    shape = """() => [...document.querySelectorAll('*:not(.finding *)')]
        .map((node) => [node.tagName, ...node.getAttributeNames()].join())"""
    page = show(saying(HOSTILE))
    assert page.evaluate(shape) == show(saying("a/b!")).evaluate(shape)
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 1
    assert page.locator("#samples .tokens > span").first.text_content() == HOSTILE
    assert HOSTILE in page.title()
    assert shlex.split(page.locator(".command code").first.text_content()).count(HOSTILE) == 2


def test_controls_and_changes_of_direction_are_spelled_out(show):
    text = show(saying("a\u202eb\x00c\x1b\ud800")).locator("body").text_content()
    assert r"a\u202eb\x00c\x1b\ud800" in text
    assert not re.search("[\u202e\x00\x1b\ufffd]", text)


@pytest.mark.parametrize("text", ["word", "W" * 300, "الطاولة" * 40], ids=["short", "long", "rtl"])
@pytest.mark.parametrize("width", [360, 800])
def test_the_page_never_scrolls_sideways(show, text, width):
    page = show(saying(text), width=width)
    unfold(page)
    assert not scrolls_sideways(page)


def test_right_to_left_tokens_run_from_the_right_and_their_letters_stay_joined(show):
    arabic = reports.group("ar", example=reports.example(*ARABIC, decoded="".join(ARABIC)))
    page = show(reports.report(reports.tokenizer(languages=(arabic,))))
    unfold(page)
    lefts = [span.bounding_box()["x"] for span in page.locator(".tokens > span").all()]
    assert len(lefts) == len(ARABIC)
    assert lefts == sorted(lefts, reverse=True)
    coloured, plain = page.locator(".tokens").evaluate_all(
        """(all) => all.map((node) => {
          const range = new Range();
          range.selectNodeContents(node);
          return range.getBoundingClientRect().width;
        })"""
    )
    assert coloured == pytest.approx(plain, abs=1)


@pytest.mark.parametrize(("scheme", "is_light"), [("light", True), ("dark", False)])
def test_all_text_is_legible_in_both_schemes(show, scheme, is_light):
    page = show(saying("word"), color_scheme=scheme)
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert {int(part) > 128 for part in re.findall(r"\d+", paper)} == {is_light}
    assert page.evaluate(LEAST_CONTRAST) >= 4.5


def test_a_command_is_copied_by_keyboard(show):
    page = show(saying("two words"), permissions=["clipboard-read", "clipboard-write"])
    tab_to(page, page.locator(".command button").first)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Copied").wait_for()
    copied = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert copied[:5] == ["tokenloom", "extend", "two words", "-t", "two words"]


def test_400_languages_are_folded_filtered_and_sorted_by_keyboard(show):
    page = show(many_languages(400), width=360)
    chart = page.locator("#charts figure").first
    names = chart.locator("tbody th:visible")
    assert names.all_inner_texts() == [f"l{number}" for number in range(399, 389, -1)]

    tab_to(page, chart.get_by_role("searchbox"))
    page.keyboard.type("english")
    assert names.all_inner_texts() == ["English (en)"]
    page.keyboard.press("Escape")

    tab_to(page, chart.get_by_role("button", name="Show all 401"))
    page.keyboard.press("Space")
    assert names.count() == 401
    assert not scrolls_sideways(page)

    tab_to(page, chart.locator("thead button").last)
    page.evaluate("""() => {
      window.changes = 0;
      new MutationObserver((records) => (changes += records.length))
        .observe(document.querySelector("#charts tbody"), { childList: true });
    }""")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert names.all_inner_texts()[:2] == ["English (en)", "l000"]
    # Moved one by one, these rows would freeze Firefox for many seconds.
    assert 0 < page.evaluate("changes") <= 4


REAL_CORPORA = {
    "one document": [{"text": "One short document."}],
    "one token": [{"text": "a"}],
    "only spaces": [{"text": "  "}],
    "empty groups": [
        {"text": "", "lang": "fr", "domain": "blank"},
        {"text": " \n", "lang": "de"},
        {"text": "".join(ARABIC), "lang": "ar", "domain": "home"},
        {"text": HOSTILE},
    ],
    "400 languages": [{"text": f"{chr(0x4E00 + n)} {n}", "lang": f"l{n}"} for n in range(400)],
}


@pytest.mark.parametrize("corpus", REAL_CORPORA)
def test_measured_corpora_give_a_sensible_page(show, tmp_path, corpus):
    file = tmp_path / "corpus.jsonl"
    file.write_text("".join(json.dumps(record) + "\n" for record in REAL_CORPORA[corpus]))
    toks = {name: published.load(name) for name in ("gpt2", "bert")}
    page = show(tl.report(file, toks, price=2.5, terms=["HIPAA"]), width=360)
    unfold(page)
    assert f"{len(REAL_CORPORA[corpus])} document" in page.locator("header").inner_text()
    assert page.locator(".finding").first.is_visible()
    assert not re.search(r"\b(None|nan|NaN|inf|undefined)\b", page.locator("main").inner_html())
    hidden = "(all) => all.map((table) => table.scrollWidth - table.clientWidth)"
    assert set(page.locator("#overall .scroll").evaluate_all(hidden)) == {0}
    assert not scrolls_sideways(page)


def test_without_scripts_every_row_shows(show):
    page = show(many_languages(30), java_script_enabled=False)
    assert page.locator("#charts tbody tr:visible").count() == 31


def test_a_sample_and_a_words_pieces_run_the_way_of_most_letters(show):
    word = results.Word("الكتاب", 9, 2, ARABIC[:2])
    groups = (
        reports.group("ar", example=reports.example("UN", " ", *ARABIC)),
        reports.group("en", example=reports.example("على", " is a word", " for on")),
    )
    overall = reports.group(words=reports.words(word))
    page = show(reports.report(reports.tokenizer(overall=overall, languages=groups)))
    ways = page.locator("#samples .tokens").evaluate_all(
        "(all) => all.map((node) => [node.textContent[0], getComputedStyle(node).direction])"
    )
    assert dict(ways) == {"U": "rtl", "ع": "ltr"}
    first, second = (chip.bounding_box()["x"] for chip in page.locator("#words .chips li").all())
    assert first > second


def test_languages_are_named_and_words_are_not(show):
    codes = ["de", "cbu", "zho_Hans", "code"]
    word = results.Word("de", 500, 2, ("d", "e"), extendable=True, extra_tokens=500)
    tok = reports.tokenizer(
        overall=reports.group(words=reports.words(word)),
        languages=tuple(map(reports.group, codes)),
        parity=reports.parity({"de": 3.0}),
    )
    page = show(reports.report(tok), java_script_enabled=False)
    names = page.locator("#languages tbody th:visible").all_inner_texts()
    assert names == ["German (de)", "Candoshi-Shapra (cbu)", "Chinese (zho_Hans)", "code"]
    findings = page.locator("#findings").inner_text()
    assert "tokens in German (de)" in findings and "“de” takes 2 tokens" in findings


def test_invisible_characters_are_escaped_but_commands_keep_them(show):
    page = show(saying("a\u200bb\xadc\ufeffd\u200de\xa0f"))
    for part in ("#samples .tokens > span", "#words .name bdi", "#vocabulary .chips li"):
        assert page.locator(part).first.text_content() == r"a\u200bb\xadc\ufeffd\u200de\xa0f"
    assert "a\u200bb" in page.locator(".command code").first.text_content()
    family = reports.group("en", example=reports.example("👩", "\u200d", "👧"))
    page = show(reports.report(reports.tokenizer(languages=(family,))))
    assert page.locator("#samples .tokens").text_content() == "👩\u200d👧"


def test_column_heads_stay_in_view_and_print_has_every_row(show):
    page = show(many_languages(60))
    section = page.locator("#languages")
    section.get_by_role("button", name="Show all").first.click()
    section.locator("tbody tr:visible").last.scroll_into_view_if_needed()
    section.locator(".scroll").first.scroll_into_view_if_needed()
    assert section.locator("tbody tr").first.bounding_box()["y"] < 0
    assert -1 < section.locator("thead").first.bounding_box()["y"] < 800

    section.get_by_role("button", name="Show fewer").click()
    as_printed(page)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("tbody tr:visible").count() == page.locator("tbody tr").count() > 240
    assert page.locator("#samples article:visible").count() == 60
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert section.locator("details[open]").count() == 0
    assert section.locator("thead button").first.text_content() == "Language"
