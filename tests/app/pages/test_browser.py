import pytest

import synth
from synth import Example, Rejection, Run

expect = pytest.importorskip("playwright.sync_api").expect
HOSTILE = "</textarea></title><script>alert(1)</script><img src=x onerror=alert(2)>{{7*7}}"


@pytest.fixture
def hostile(make_run):
    def example(word):
        record = Example.of(HOSTILE + word, "中文" * 300 + "x" * 300, passage=HOSTILE, score=4)
        record.meta.source = record.meta.lang = HOSTILE + word
        return record

    drop = Rejection(stage=HOSTILE, reason=HOSTILE, detail=HOSTILE, record=example("c"))
    stats = {HOSTILE: HOSTILE, "rules": {HOSTILE: HOSTILE + "!"}}
    return make_run(example("a"), example("b"), drop, stats=stats)


def is_narrow_enough(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.slow
def test_the_report_is_offline_and_shows_markup_as_text(page, hostile):
    address = synth.report(hostile).path.as_uri()
    page.goto(address)
    page.locator("#funnel-1 summary").first.click()
    expect(page.locator(".why")).to_have_text(HOSTILE)
    expect(page.locator(".why")).to_be_visible()
    expect(page.locator(".sentence")).to_have_text(HOSTILE + "!")
    assert page.locator("script, img").count() == 0
    assert page.locator("#scores-1 rect.rejected").bounding_box()["height"] > 10
    assert page.requested == [address]
    page.set_viewport_size({"width": 420, "height": 800})
    assert is_narrow_enough(page)


@pytest.mark.slow
def test_the_review_page_shows_markup_as_text(page, hostile, launch):
    address = launch(hostile).address
    page.goto(address)
    expect(page.locator("#record .text").first).to_have_text(HOSTILE + "a")
    page.keyboard.type("/<script>alert(\n3")
    expect(page.locator("#record .warning")).to_have_text(HOSTILE)
    expect(page.locator("#record .sentence")).to_have_text(f"{HOSTILE}: {HOSTILE}!")
    expect(page.locator("#beside mark").first).to_have_text("<script>alert(")
    page.keyboard.press("e")
    expect(page.locator("textarea").first).to_have_value(HOSTILE + "c")
    assert page.locator("body script, img").count() == 0
    assert all(url.startswith(address) for url in page.requested)
    assert is_narrow_enough(page)


@pytest.mark.slow
def test_a_review_by_keyboard_alone(page, make_run, launch, tmp_path):
    rows = [Example.of(f"Question {i}", f"Answer {i}") for i in range(70)]
    rows[0].meta.extra["passage"], rows[0].images = "七天内可以退货。", [str(tmp_path / "a.png")]
    rows[1].meta.extra["parent_prompt"] = "An easier question"
    page.screenshot(path=tmp_path / "a.png")
    run = make_run(*rows, Rejection(stage="s", reason="loop", record=Example.of("Dropped", "Fine")))
    server = launch(run)
    page.goto(server.address)
    keys, position = page.keyboard, page.locator("#found")
    expect(page.locator("#beside")).to_contain_text("七天内可以退货。")
    expect(page.locator("#beside img")).to_have_js_property("naturalWidth", 1280)

    keys.type("arrru")  # faster than the server answers
    expect(page.locator("#message")).to_have_text("Undone")
    expect(position).to_have_text("4 of 70")
    keys.type("kk")
    expect(page.locator("#beside")).to_contain_text("An easier question")
    keys.type("c" + "j" * 60)
    expect(position).to_have_text("62 of 70")
    keys.type('/"question 69"\ne')
    page.locator("textarea:focus").fill("改过的回答")
    keys.press("Control+Enter")
    expect(page.locator("#status")).to_have_text("edited")
    keys.press("/")
    keys.press("Escape")
    keys.type("3a")
    expect(page.locator("#status")).to_have_text("restored")

    answers = [record.answer for record in Run(run).records()]
    assert answers == [*(f"Answer {i}" for i in range(69) if i != 2), "改过的回答", "Fine"]
    keys.press("1")
    expect(position).to_have_text("1 of 70")
    page.reload()
    expect(page.locator("#list .badge")).to_have_text(["accepted", "rejected"])

    make_run(*rows[1:])
    page.reload()
    page.get_by_role("button", name="Gone").click()
    expect(page.locator("#list .item")).to_contain_text(["Question 0", "Dropped"])

    server.kill()
    server.communicate()
    keys.press("c")
    expect(page.locator("#message")).to_contain_text("has stopped")


def test_a_pair_stands_side_by_side_and_can_be_swapped(make_run, launch, page):
    pair = Example.of("Q", "Worse")
    pair.rejected = Example.of("", "Better").messages[1:]
    run = make_run(pair)
    page.goto(launch(run).address)
    chosen, rejected = page.locator(".side.chosen"), page.locator(".side.rejected")
    expect(chosen).to_contain_text("Worse")
    assert chosen.bounding_box()["y"] == rejected.bounding_box()["y"]
    page.keyboard.press("s")
    expect(chosen).to_contain_text("Better")
    assert next(Run(run).records()).rejected[0].content == "Worse"
