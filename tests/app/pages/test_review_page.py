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


def test_the_reason_menu_follows_a_rerun(page, review, make_run):
    review()
    page.keyboard.press("3")
    page.locator("#reason").select_option("loop")
    drops = [Rejection(stage="s", reason="pii", record=Example.of(x, "A")) for x in "ab"]
    make_run(Example.of("Q", "A"), *drops)
    page.keyboard.type("13")
    menu = page.locator("#reason option")
    expect(menu).to_have_text(["Every reason", "pii (2)", "loop (0)"])
    page.locator("#reason").select_option("pii")
    expect(page.locator("#found")).to_have_text("1 of 2")
    expect(menu).to_have_text(["Every reason", "pii (2)"])


@pytest.mark.parametrize("width", [1280, 375])
@pytest.mark.parametrize("is_slow", [False, True])
def test_a_double_click_on_edit_only_opens_the_editor(page, review, width, is_slow):
    answers = review()
    page.set_viewport_size({"width": width, "height": 800})
    page.keyboard.press("3")
    expect(page.locator("#record")).to_contain_text("Dropped")
    for button, is_editing in (("#edit", True), ("#cancel", False)):
        box = page.locator(button).bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        for count in (1, 1 if is_slow else 2):
            page.mouse.down(click_count=count), page.mouse.up(click_count=count)
            page.wait_for_timeout(200)
        expect(page.locator("#save")).to_be_visible(visible=is_editing)
        assert "Fine" not in answers()
    page.keyboard.press("e")
    expect(page.locator("#save")).to_have_text("Save and restore")


def test_undo_takes_back_only_this_tabs_decisions_also_after_a_reload(page, review, browser):
    answers, other = review(), browser.new_page()
    other.goto(page.url)
    expect(other.locator("#found")).to_contain_text("1 of")
    page.keyboard.type("r")
    expect(page.locator("#found")).to_have_text("2 of 80")
    other.keyboard.type("jjr")
    expect(other.locator("#found")).to_have_text("4 of 80")
    page.reload()
    page.keyboard.press("u")
    expect(page.locator("#message")).to_have_text("Undone")
    assert answers()[:3] == ["Answer 0", "Answer 1", "Answer 3"]
    page.keyboard.press("u")
    expect(page.locator("#message")).to_contain_text("nothing to undo")

    page.keyboard.type("jja")
    expect(page.locator("#found")).to_have_text("4 of 80")
    other.keyboard.press("u")
    expect(other.locator("#message")).to_contain_text("Not undone")
    expect(other.locator("#status")).to_have_text("accepted")
    other.close()


def test_an_open_edit_is_saved_after_the_server_restarts(page, make_run, launch):
    run = make_run(Example.of("Q", "A"))
    server = launch(run)
    page.goto(server.address)
    page.locator("#edit").click()
    page.locator("textarea:focus").fill("Typed")
    server.kill(), server.communicate()
    page.keyboard.press("Control+Enter")
    expect(page.locator("#message")).to_contain_text("has stopped")
    launch(run)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#status")).to_have_text("edited")
    assert [record.answer for record in Run(run).records()] == ["Typed"]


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
    expect(page.locator("#record pre")).to_have_text(
        ["<b>bold</b>", '{ "big": 12345678901234567890 }']
    )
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
