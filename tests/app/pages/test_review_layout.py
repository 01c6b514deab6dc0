"""How the review page lays out Markdown, JSON and tool calls, changing and hiding nothing."""

import json

import pytest

import synth
from synth import Example, Message

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow


@pytest.fixture
def show(page, make_run, launch):
    """Opens the page on these records, and gives the pane that shows the first."""

    def start(*rows):
        page.goto(launch(make_run(*rows)).address)
        expect(page.locator("#found")).to_contain_text("1 of")
        return page.locator("#record")

    return start


def call(name, id="", **arguments):
    return {"type": "function", "function": {"name": name, "arguments": arguments}, "id": id}


def chat(*rounds):
    """Each round is a list of calls, and then the fields of each result."""
    messages = [Message(role="user", content="Q")]
    for calls, *results in rounds:
        messages.append(Message(role="assistant", content="", tool_calls=calls))
        messages += [Message(role="tool", **{"content": "ok"} | fields) for fields in results]
    return Example(messages=messages)


def overflow(page):
    """The most pixels by which a tool's text is wider than its place."""
    return page.evaluate(
        """Math.max(...[...document.querySelectorAll("#record, #record pre, #beside pre")]
        .map((node) => node.scrollWidth - node.clientWidth))"""
    )


def test_results_and_arguments_wrap_and_show_their_line_breaks(page, show):
    inner = json.dumps({"page": 'Said "one"\n第二行', "long": "x" * 2000})
    result = {"content": json.dumps([{"value": inner}])}
    pane = show(chat(([call("run", code="if a:\n    b()", words="word " * 400)], result)))
    lines = [line.strip() for line in pane.inner_text().splitlines()]
    assert {'"code": "if a:', 'b()",', '"page": "Said "one"', '第二行",'} <= set(lines)
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert overflow(page) == 0


def test_every_view_can_be_seen_on_a_phone(page, show):
    show(*(Example.of(f"Question {n}?", "Yes.") for n in range(1000)))
    page.set_viewport_size({"width": 320, "height": 800})
    ends = "all => all.map(x => x.getBoundingClientRect().right)"
    assert max(page.locator("#views button").evaluate_all(ends)) <= 320


def test_each_result_names_its_call(show):
    by_id = [call("weather", "a"), call("weather", "b")], *({"tool_call_id": x} for x in "ba")
    by_name = [call("sun"), call("moon")], {"name": "moon"}, {}
    joined = [call("left"), call("right")], {"content": "[1, 2]"}
    astray = [call("time", "c")], {"tool_call_id": "z"}
    pane = show(chat(by_id, by_name, joined, astray))
    expect(pane.locator(".label.tool")).to_have_text(
        [
            *("result of call 2: weather", "result of call 1: weather"),
            *("result of call 4: moon", "result of call 3: sun"),
            *("result of call 5: left, call 6: right", "result of no call"),
        ]
    )
    expect(pane.locator(".label.call").nth(3)).to_have_text("call 4: moon")


def test_real_chats_with_tools_fit_the_page(page, launch, data, tmp_path):
    run = synth.dedup(data / "chats/reason_tool_use_demo_50.jsonl", out=tmp_path / "run")
    page.goto(launch(run.path).address)
    for at in range(1, run.kept + 1):
        expect(page.locator("#found")).to_contain_text(f"{at} of")
        assert overflow(page) == 0
        assert "no call" not in "".join(page.locator(".label.tool").all_text_contents())
        page.keyboard.press("j")


def test_json_keeps_its_numbers_keys_and_escapes(show):
    text = r'{"price":12.50,"price":1E+3,"zero":-0.0,"none":[],"s":"a\/b, {c}: \u4e2d"}'
    row = chat(([call("f")], {"content": text}))
    row.messages.append(Message(role="assistant", content=text))
    result, answer = show(row).locator("pre").all_inner_texts()[-2:]
    start = '{\n  "price": 12.50,\n  "price": 1E+3,\n  "zero": -0.0,\n  "none": [],\n  "s": '
    assert result == start + '"a/b, {c}: 中"\n}'
    assert answer == start + r'"a\/b, {c}: \u4e2d"' + "\n}"


def test_a_tables_row_keeps_every_pipe_and_cell(show):
    rows = [
        "| `a || b` | or |",
        "| x || y | bare |",
        r"| a \| b | one |",
        "| 1 | 2 | 3 |",
        "|| z |",
    ]
    pane = show(Example.of("Q", "\n".join(["| Code | Name |", "|---|--:|", *rows])))
    cells = ["a || b", "or", "x || y", "bare", "a | b", "one", "1", "2 | 3", "", "z"]
    expect(pane.locator("td")).to_have_text(cells)
    expect(pane.locator("td").nth(1)).to_have_css("text-align", "right")


def test_a_long_fence_holds_a_short_one(show):
    inner = "```py\nx = 1\n```\n| a |\n|---|"
    pane = show(Example.of("Q", f"````md\n{inner}\n````\n- After"))
    assert [text.strip() for text in pane.locator("pre").all_inner_texts()] == [inner]
    expect(pane.locator("li")).to_have_text("After")


def test_markdown_hides_no_character_that_bears_meaning(page, show):
    prose = r"Call __init__, take 2*3*4, \(x\) and &amp;." + "\n    indented"
    pane = show(Example.of("Q", f"# note\n\n{prose}\n\n[1]: https://a.test\n\n1. a\n1. b\n\n**c**"))
    for part in ("# note", prose, "[1]: https://a.test"):
        assert part in pane.inner_text()
    assert pane.locator("li").evaluate_all("items => items.map((x) => x.value)") == [1, 1]
    expect(pane.locator("strong").last).to_contain_text("c")
    page.keyboard.type('/"2*3*4"\n')
    expect(pane.locator("mark")).to_have_text(["2", "*", "3", "*", "4"])


def test_links_are_safe_and_nothing_is_fetched(page, show):
    unsafe = "[a](javascript:alert(1)) [b](decide) <file:///x> <b onclick=alert(1)>c</b>"
    pane = show(Example.of(unsafe, '![cat](http://127.0.0.1/cat.png "Tom")\n\n```"><i>\nx\n```'))
    expect(pane).to_contain_text(unsafe)
    expect(pane).to_contain_text('(http://127.0.0.1/cat.png "Tom")')
    expect(pane.locator("a")).to_have_attribute("rel", "noopener noreferrer")
    assert pane.locator("img, b, i").count() == 0
    assert not any("cat.png" in url for url in page.requested)
