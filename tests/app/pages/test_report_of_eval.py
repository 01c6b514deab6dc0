"""An evaluation's report shows whole answers, and never confuses two models or two documents."""

import json
import re

import pytest
from app.pages.beside_browser import served
from app.pages.test_report import words
from app.pages.test_teaching_sections import section
from mock_server import last

import synth
from synth import Example

ALIKE = [f"{team}/a-model-with-a-long-name-Instruct" for team in ("ours", "theirs")]
PADDING = "There is much to say on this matter. " * 20


@pytest.fixture
def evaluate(serve, rows_file, tmp_path):
    """The first model knows every answer, and the second none."""

    def run(names=ALIKE, rows=None, padding="", **options):
        def script(body):
            answer = f"harbour{last(body)[-1]}" if body["model"] == names[0] else "nowhere"
            return f"{padding}{answer}. {padding}"

        rows = rows or [
            {"q": f"Ferry {n}", "a": f"harbour{n}", "title": "AB"[n % 2]} for n in range(4)
        ]
        model = synth.Model(name=names[0], base_url=served(serve, script, models=names))
        options = {"metric": "contains", "against": names[1], **options}
        return synth.evaluate(rows_file(*rows), model=model, out=tmp_path / "eval", **options)

    return run


def test_answers_and_references_are_whole(evaluate):
    assert f"{PADDING}harbour2. {PADDING}".strip() in section(
        evaluate(padding=PADDING), "questions"
    )
    long = [{"q": "Ferry 1", "a": f"{PADDING}The end."}]
    assert f"reference {PADDING}The end." in section(evaluate(rows=long, update=True), "questions")


def test_long_answers_make_a_smaller_sample(evaluate):
    rows = [{"q": f"Ferry {n}", "a": f"harbour{n % 10}"} for n in range(40)]
    run = evaluate(rows=rows, padding=PADDING * 10)
    assert synth.report(run).path.stat().st_size < 150_000
    assert re.search(r"Won 40 100.0% A random \d\. ", section(run, "questions"))


@pytest.mark.parametrize("in_folders", [False, True])
def test_alike_names_get_different_labels(evaluate, tmp_path, in_folders):
    labels = ["first/model", "second/model"] if in_folders else ALIKE
    run = evaluate([str(tmp_path / "tuned" / x) for x in labels] if in_folders else labels)
    assert re.search(f" {labels[0]} 100% .* {labels[1]} 0% ", section(run, "results"))
    assert f"questions {labels[0]} {labels[1]} " in section(run, "documents")
    assert re.search(f" {labels[0]} harbour0.* {labels[1]} nowhere", section(run, "questions"))
    assert str(tmp_path) not in words(run)


def test_alike_values_get_different_labels(make_run):
    rows = [Example.of("Name a river.", "The Wye.") for _ in ALIKE]
    for row, name in zip(rows, ALIKE, strict=True):
        row.meta.model = name
    assert all(f"{name} 50.0%" in section(make_run(*rows), "composition") for name in ALIKE)


def test_pages_with_one_title_are_scored_apart(evaluate):
    rows = []
    for n, path in enumerate(["a/index.md", "b/index.md", "b/index.md", "faq.md"]):
        row = Example.of(f"Ferry {n}", f"harbour{n}", title="FAQ" if n == 3 else "Guide")
        row.meta.source, row.meta.place = path, f"chars {n}00-{n}99"
        rows.append(json.loads(json.dumps(row.to_row())))
    text = section(evaluate(rows=rows), "documents")
    assert all(x in text for x in ("Guide (a/index.md) 1 ", "Guide (b/index.md) 2 ", "FAQ 1 "))


@pytest.mark.slow
@pytest.mark.parametrize("width", [375, 1280])
def test_a_figure_stands_nearest_to_its_own_bar(evaluate, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(synth.report(evaluate()).path.as_uri())
    row = page.locator("#documents-1 tr").nth(1)
    bars = [bar.bounding_box() for bar in row.locator(".bar").all()]
    ink = (
        "x => { const r = new Range(); r.selectNodeContents(x); return r.getBoundingClientRect() }"
    )

    def distance(one, other):
        sides = (("x", "width"), ("y", "height"))
        return sum(
            max(one[a] - other[a] - other[b], other[a] - one[a] - one[b], 0) for a, b in sides
        )

    for figure, own, other in (("100%", *bars), ("0%", *reversed(bars))):
        box = row.get_by_text(figure, exact=True).evaluate(ink)
        assert 2 * distance(box, own) < distance(box, other)
