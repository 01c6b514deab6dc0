import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from methods.scripted_steps import step_of, write_rows
from mock_server import last

import synth
from synth.checks.rules.constraints import CHECKERS, Constraint, constraints_of
from synth.methods.shared.drawn_constraints import draw_constraints, go_together, phrases_of, worded

FEWER = {"relation": "less than"}
# Each type's arguments, an answer that meets it, and one that does not.
CASES = [
    ("existence", {"keywords": ["Tea", "茶"]}, "tea 绿茶", "tea"),
    ("frequency", {"keyword": "tea", "frequency": 2, **FEWER}, "Tea", "Tea, teas"),
    ("forbidden_words", {"forbidden_words": ["tea"]}, "a team", "喝Tea吧"),
    ("forbidden_words", {"forbidden_words": ["茶"]}, "喝水", "喝茶吧"),
    (
        "letter_frequency",
        {"letter": "t", "let_frequency": 2, "let_relation": "at least"},
        "Tot",
        "to",
    ),
    ("response_language", {"language": "de"}, "Das Wetter ist heute schön.", "It is a fine day."),
    ("number_sentences", {"num_sentences": 3, **FEWER}, "Dr. Li paid 3.50. Why?", "No. Go! Why?"),
    ("number_sentences", {"num_sentences": 3, **FEWER}, "他说：“走。”好吗？", "不。走！好吗？"),
    ("number_paragraphs", {"num_paragraphs": 2}, "a\n***\nb\n***", "a\n***\n***\nb"),
    ("number_words", {"num_words": 4, **FEWER}, "喝 green 茶", "喝一杯茶"),
    (
        "nth_paragraph_first_word",
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"},
        'a\n\n"So, b',
        "a\n\nSome b",
    ),
    ("number_placeholders", {"num_placeholders": 2}, "[a] [b]", "[a] [b\n]"),
    ("postscript", {"postscript_marker": "P.S."}, "a\np. s. b", "a\nPS b"),
    ("number_bullet_lists", {"num_bullets": 2}, "* a\n - b\n**c**", "* a"),
    ("constrained_response", {}, "My answer is no.", "No."),
    ("number_highlighted_sections", {"num_highlights": 2}, "*a* **b**", "*a* * *"),
    ("multiple_sections", {"section_spliter": "Part", "num_sections": 2}, "Part 1 Part2", "Part 1"),
    ("json_format", {}, '```json\n{"a": 1}\n```', 'Here: {"a": 1}'),
    ("title", {}, "<<Tea>> a", "<< >> a"),
    ("two_responses", {}, "a\n******\nb", "a\n******\na"),
    ("repeat_prompt", {"prompt_to_repeat": "Say hi."}, "say hi. Hi", "Hi. Say hi."),
    ("end_checker", {"end_phrase": "Bye."}, '"So, bye."', "Bye. So"),
    ("quotation", {}, '"a"', '"a" b'),
    ("quotation", {}, "“好”", "“好”的"),
    (
        "capital_word_frequency",
        {"capital_frequency": 2, "capital_relation": "at least"},
        "A, OK",
        "E-MAIL x",
    ),
    ("english_capital", {}, "THE TEA IS VERY HOT.", "THE TEA IS very HOT."),
    ("english_lowercase", {}, "the tea is very hot.", "der tee ist sehr heiß."),
    ("no_comma", {}, "a b", "甲，乙"),
]
NAMES = {name.partition(":")[2]: name for name in CHECKERS}


@pytest.mark.parametrize(("name", "arguments", "good", "bad"), CASES)
def test_each_checker(name, arguments, good, bad):
    constraint = Constraint(NAMES[name], arguments)
    assert [constraint.holds(text) for text in (good, bad, " \n")] == [True, False, False]


def test_all_25_types_are_covered_and_worded():
    assert len(CHECKERS) == len({case[0] for case in CASES}) == len(phrases_of("en").types) == 25


@given(st.sampled_from(["en", "zh"]), st.integers(0, 9999), st.text(max_size=40))
def test_drawn_constraints_go_together_and_are_all_in_their_wording(lang, seed, answer):
    rng, types = random.Random(seed), list(phrases_of(lang).types)
    request = {"en": "Explain green {tea} brewing.", "zh": "解释绿茶的冲泡方法。"}[lang]
    drawn = draw_constraints(request, rng.sample(types, len(types)), 3, lang, rng)
    text = worded(drawn, lang, rng)
    assert 1 <= len(drawn) <= 3
    for at, (name, arguments) in enumerate(drawn):
        assert all(go_together(name, other.type) for other in drawn[:at])
        assert all(str(x) in text for x in arguments.values() if isinstance(x, int))
        assert drawn[at].holds(answer) in (True, False)


def test_only_passing_answers_are_kept_and_eval_scores_them_by_the_same_checks(
    generate, serve, tmp_path
):
    seeds = write_rows(tmp_path / "s.jsonl", [{"prompt": f"Name tree {n}."} for n in range(9)])
    model = lambda body: "Yes" if step_of(body["messages"]) == "answers" else "an oak"  # noqa: E731
    options = ("--types", "no-comma", "json_format", "title", "--without-types", "title")
    run = generate("constraints", "--seeds", seeds, "--n", 4, *options, model=model)
    assert [row.meta.extra["instruction_id_list"] for row in run.kept] == [[NAMES["no_comma"]]] * 4
    assert "broke_constraint" in run.reasons
    assert "in no kept row: detectable_format:json_format." in run.stdout
    server = serve(lambda body: "an oak, sir" if run.kept[0].prompt == last(body) else "an oak")
    scored = synth.evaluate(
        tmp_path / "run", model=synth.Model(base_url=server.url), out=tmp_path / "e"
    )
    assert scored.manifest.stats["scores"] == {"mock": {"constraints": 0.75}}
    assert scored.manifest.stats["constraints"]["mock"] == {
        NAMES["no_comma"]: {"asked": 4, "met": 3}
    }


@pytest.mark.parametrize(
    "columns",
    [
        {"instruction_id_list": ["count:vowels"]},
        {"instruction_id_list": [NAMES["number_words"]], "kwargs": [{"num_words": 3}]},
        {"instruction_id_list": [NAMES["title"]], "kwargs": [{}, {}]},
    ],
)
def test_a_constraint_that_is_not_understood_is_refused(columns):
    with pytest.raises(ValueError, match=r"vowels|relation|length"):
        constraints_of(columns)


def test_all_of_ifeval_is_read(data):
    rows = map(
        json.loads, (data / "teaching/ifeval.jsonl").read_text(encoding="utf-8").splitlines()
    )
    assert {x.type for row in rows for x in constraints_of(row)} == set(CHECKERS)
