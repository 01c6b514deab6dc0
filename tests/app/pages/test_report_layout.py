"""The report on a phone, and at the head of a recipe."""

import json
import re

import pytest
from app.pages.beside_browser import served
from app.pages.test_report import source, words
from mock_server import last

import synth
from synth.io.runs.manifest import Manifest

# The cells that lie beyond the edge of a table that does not say that it scrolls.
HIDDEN = """all => all.filter(cell => {
  const box = cell.closest(".scroll") ?? cell.closest(".card");
  const hint = box.previousElementSibling;
  const is_said = hint?.checkVisibility() && hint.innerText.includes("Scroll");
  return !is_said && cell.getBoundingClientRect().right > box.getBoundingClientRect().right + 1;
}).map(cell => cell.innerText)"""


@pytest.fixture
def recipe(serve, rows_file, tmp_path):
    labels = [f"a_question_on_topic_{letter}" for letter in "abcdefghijkl"]
    rows = [
        {"prompt": f"Sort message {n}", "output": labels[n % 12], "title": f"Inbox {n % 2}"}
        for n in range(36)
    ]

    def script(body):
        return labels[int(last(body).split()[-1]) % (12 if body["model"] == "new" else 5)]

    url = served(serve, script, models=("new", "old"))
    evaluate = {"command": "eval", "metric": "label", "against": "old"}
    steps = [{"command": "split", "test": 0.9}, evaluate | {"source": "split/test"}]
    (tmp_path / "recipe.yaml").write_text(json.dumps({"steps": [*steps, {"command": "report"}]}))
    model = synth.Model(name="new", base_url=url, input_price=100, output_price=200)
    options = {"input": rows_file(*rows), "model": model, "out": tmp_path / "run"}
    return synth.run(tmp_path / "recipe.yaml", **options)


@pytest.mark.slow
@pytest.mark.parametrize("width", [375, 600, 800])
def test_no_table_is_cut_without_a_sign(recipe, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(synth.report(recipe).path.as_uri())
    assert page.locator(".matrix").count() == 2
    assert page.locator("td").evaluate_all(HIDDEN) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.slow
def test_no_figure_of_the_result_is_broken_over_two_lines(recipe, page):
    manifest = Manifest.load(recipe.path)
    cost = "66,470 teacher tokens, and 36 s of training " * 4
    manifest.stats["table_rows"] = [
        ["", "f1", "tokens", "cost"],
        ["tuned", "79.2%", "41 + 3", cost],
    ]
    manifest.save(recipe.path)
    page.set_viewport_size({"width": 1000, "height": 800})
    page.goto(synth.report(recipe).path.as_uri())
    lines = """cell => {
      const text = new Range();
      text.selectNodeContents(cell);
      return text.getClientRects().length;
    }"""
    assert page.get_by_role("cell", name="79.2%").evaluate(lines) == 1


def test_a_recipes_summary_is_not_repeated_as_bullets(recipe):
    def bullets():
        return re.findall("<li>(.*?)</li>", source(recipe).partition("</article>")[0])

    assert "95% interval" in str(recipe) and "split: kept 36" in str(recipe)
    assert bullets() == [] and words(recipe).count(recipe.manifest.stats["result"]) == 1
    manifest = Manifest.load(recipe.path)
    manifest.notes[0] += "; the input ran out before the target of 50"
    manifest.notes[1:1] = ["  An older version of the stage made it."]
    manifest.notes += ["Try it: synth chat", "\n    score\nnew  100%\n"]
    manifest.save(recipe.path)
    assert bullets() == [
        "split: the input ran out before the target of 50",
        "split: An older version of the stage made it.",
        "Try it: synth chat",
    ]


def test_a_review_after_the_recipe_shows_beside_its_result(recipe, decide):
    step = recipe.path / "steps" / "eval"
    count = synth.Run(step).kept
    assert "as reviewed" not in words(recipe)
    decide(step, next(synth.Run(step).records()).id, "reject")
    assert re.search(
        f"eval , as reviewed: new scores [^;]* on {count - 1} questions", words(recipe)
    )
