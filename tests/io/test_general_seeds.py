"""The shipped requests that show what fine-tuning made a model forget."""

import json
from collections import Counter

import pytest

from synth.checks.rules.constraints import constraints_of
from synth.core.assets import SEEDS
from synth.core.records import Example
from synth.io.examples.example_reader import read_tests

SKILLS = ("facts", "arithmetic", "reading", "language", "instructions")
OFF_TOPIC = (
    "The parcel has been sent. It is on its way. Do wait.",
    "包裹已寄出。正在路上。请稍等。",
)
pytestmark = pytest.mark.parametrize("language", ["en", "zh"])


def general(language, *skills):
    rows = list(read_tests(SEEDS / "general" / f"{language}.jsonl", None))
    assert all(isinstance(row, Example) for row in rows)
    return [row for row in rows if row.meta.extra["skill"] in (skills or SKILLS)]


def test_each_skill_has_eight_requests_that_training_never_sees(language):
    rows = general(language)
    assert Counter(row.meta.extra["skill"] for row in rows) == dict.fromkeys(SKILLS, 8)
    assert len({row.prompt for row in rows}) == 40
    files = [folder / f"{language}.jsonl" for folder in (SEEDS, SEEDS / "chats")]
    trained = "\n".join(row.prompt for row in read_tests(files, None))
    assert not any(row.prompt in trained for row in rows)


def test_only_a_story_holds_its_answer(language):
    for row in general(language, "facts", "reading", "language"):
        is_given = any(answer.lower() in row.prompt.lower() for answer in json.loads(row.answer))
        assert is_given == (row.meta.extra["skill"] == "reading")
    for row in general(language, "arithmetic"):
        assert row.answer.isdigit()
        assert row.answer not in row.prompt


def test_constraints_parse_and_fail_a_word_or_another_topic(language):
    for row in general(language, "instructions"):
        constraints = constraints_of(row.meta.extra)
        for reply in (*constraints[0].arguments["keywords"], *OFF_TOPIC):
            assert not all(constraint.holds(reply) for constraint in constraints)
