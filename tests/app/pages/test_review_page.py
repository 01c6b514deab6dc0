"""The review page under a person's hands: slips, slow links, tabs and reloads."""

import pytest

from synth import Example, Rejection, Run

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow


@pytest.fixture
def review(page, make_run, launch):
    def start(*rows):
        numbered = (Example.of(f"Question {n}", f"Answer {n}") for n in range(80))
        dropped = Rejection(stage="s", reason="loop", record=Example.of("Dropped", "Fine"))
        run = make_run(*rows, *numbered, dropped)
        page.goto(launch(run).address)
        expect(page.locator("#found")).to_contain_text("1 of")
        return lambda: [record.answer for record in Run(run).records()]

    return start


def test_escape_and_a_second_tab_lose_no_text(page, review, browser):
    answers, other = review(), browser.new_page()
    other.goto(page.url)
    for tab, text in ((other, "Second"), (page, "First")):
        tab.locator("#edit").click()
        tab.locator("textarea:focus").fill(text)
    page.keyboard.press("Escape")
    expect(page.locator("textarea:focus")).to_have_value("First")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#status")).to_have_text("edited")
    other.keyboard.press("Control+Enter")
    expect(other.locator("#beside")).to_contain_text("First")
    assert answers()[0] == "First"
    other.keyboard.press("Control+Enter")
    expect(other.locator("#status")).to_have_text("edited")
    assert answers()[0] == "Second"
    other.close()


def test_keys_typed_over_a_slow_link_all_count(page, review):
    answers = review()
    page.evaluate(
        """() => { const fetchNow = window.fetch;
        const pause = () => new Promise((go) => setTimeout(go, 400));
        window.fetch = (...asked) => pause().then(() => fetchNow(...asked)); }"""
    )
    page.keyboard.type("ae rare")
    page.keyboard.press("Control+Enter")
    page.keyboard.type("jr")
    expect(page.locator("#found")).to_have_text("4 of 80")
    assert answers()[:3] == ["Answer 0", "Answer 1 rare", "Answer 3"]


def test_a_double_click_decides_one_record(page, review):
    answers = review()
    page.locator("#reject").dblclick(delay=100)
    page.keyboard.press("a")
    expect(page.locator("#found")).to_have_text("3 of 80")
    assert answers()[:2] == ["Answer 1", "Answer 2"]


def test_the_reason_menu_gives_the_keys_back_and_undo_finds_its_list(page, review):
    answers = review()
    page.keyboard.press("3")
    page.locator("#reason").focus()
    page.locator("#reason").select_option("loop")
    page.keyboard.type("a1")
    expect(page.locator("#found")).to_have_text("1 of 80")
    assert answers()[-1] == "Fine"
    page.keyboard.press("u")
    expect(page.locator('#views [aria-current="true"]')).to_contain_text("Dropped")
    expect(page.locator("#record")).to_contain_text("Fine")


def test_a_search_shows_its_match_and_a_reload_its_place(page, review):
    review(Example.of("Long", "A line.\n" * 300 + "The needle."))
    page.keyboard.type("/needle\n")
    expect(page.locator("#record mark")).to_be_in_viewport()
    page.keyboard.type("/Question\n" + "j" * 60)
    expect(page.locator("#found")).to_contain_text("61 of")
    page.reload()
    expect(page.locator("#record")).to_contain_text("Question 60")
    expect(page.locator("#query")).to_have_value("Question")


def test_code_tables_and_tools_are_laid_out_as_inert_text(page, review):
    code, table = "```html\n<b>bold</b>\n```", "| a | b |\n|---|---|\n| <i>1</i> | 2 |"
    row = Example.of(f"See:\n{code}\n{table}\nThe end.", '{"big":12345678901234567890}')
    row.tools = [{"type": "function", "function": {"name": "f", "parameters": {}}}]
    review(row)
    expect(page.locator("#record pre")).to_have_text([code, '{ "big": 12345678901234567890 }'])
    expect(page.locator("#record td")).to_have_text(["<i>1</i>", "2"])
    assert '\n  "name": "f",\n' in page.locator("#beside pre").inner_text()
    assert page.locator("#record b, #record i").count() == 0
    assert page.locator("#record").bounding_box()["width"] > 600


def test_a_click_overrules_a_verdict_and_the_score_follows(page, make_run, launch):
    answers = {"m": {"text": "Anne Kern", "scores": {"reference": None}}}
    scored = {"question": "Who?", "references": ["Emily Kern"], "answers": answers}
    stats = {"scores": {}, "metric": "reference", "models": {"model": "m"}, "result": "None yet."}
    stats |= {"cautions": []}
    run = make_run(Example.of("Who?", "Emily Kern", eval=scored), command="eval", stats=stats)
    page.goto(launch(run).address)
    expect(page.locator(".answer .badge")).to_have_text("undecided")
    page.get_by_label("Right: m").click()
    expect(page.locator("#scores")).to_contain_text("m scores 100%")
    assert Run(run).manifest.stats["scores"] == {"m": {"reference": 1}}
