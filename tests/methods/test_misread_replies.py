"""Replies and reruns that must not give wrong records with status 0."""

import json

import pytest
from methods.scripted_steps import input_for, write_rows
from scripted_model import self_instruct

import synth
from synth import Example

FERRY = "The Brindle ferry crosses the estuary every hour from dawn. A ticket costs 4 euros. " * 2
ASKED = "How much is a Brindle ferry ticket?"


@pytest.fixture
def ask_about_ferry(generate, tmp_path):
    (tmp_path / "brindle.md").write_text(FERRY)
    words = ["self-qa", "--corpus", tmp_path / "brindle.md"]
    return lambda questions, answer="A ticket costs 4 euros.": generate(
        *words, questions=questions, grounded_answer=answer
    )


@pytest.mark.parametrize(
    "reply",
    [f"1. {ASKED}\n   Answer: 4 euros.", f"```json\n{json.dumps([{'question': ASKED}])}\n```"],
)
def test_a_question_is_kept_alone(ask_about_ferry, reply):
    assert [row.prompt for row in ask_about_ferry(reply).kept] == [ASKED]


@pytest.mark.parametrize(
    "replies", [["1. Brindle 渡轮的票价是多少？"], [ASKED, "船票的价格是 4 欧元。"]]
)
def test_a_turn_in_another_language_is_rejected(ask_about_ferry, replies):
    run = ask_about_ferry(*replies)
    assert (run.kept, run.reasons) == ([], {"wrong_language"})


@pytest.mark.parametrize(
    ("strategy", "replies"),
    [
        ("backtranslation", {"backward": "请解释一下这条渡轮的票价是怎么定的？"}),
        ("caption-qa", {"pairs": "Q: 图中的人正在做什么？\nA: 在划船。"}),
        (
            "evol-instruct",
            {"evolve": "请详细解释一下这条渡轮的票价是怎么定的，并且说明其中的原因。"},
        ),
        (
            "self-align",
            {"tasks": "1. 请解释一下这条渡轮的票价是怎么定的。", "question": "明天的票价是多少？"},
        ),
    ],
)
def test_every_method_checks_the_language(generate, tmp_path, strategy, replies):
    run = generate(strategy, *input_for(strategy, tmp_path, count=2), "--stall-after", 9, **replies)
    assert not run.kept and "wrong_language" in run.reasons


@pytest.mark.parametrize(
    ("task", "added", "reasons"),
    [
        (
            "Explain how a library is like a brain",
            ", reasoning step by step about the likeness.",
            set(),
        ),
        (
            "Explain how a library is like a brain",
            ", reasoning about why each stage must come before the next.",
            {"copied_demonstration"},
        ),
        (
            "说明图书馆和大脑的相似之处",
            "，并逐步分析为什么每道工序必须排在下一道之前。",
            {"copied_demonstration"},
        ),
    ],
)
def test_an_evolution_may_not_copy_its_demonstration(generate, tmp_path, task, added, reasons):
    seeds = write_rows(tmp_path / "seeds.jsonl", [{"instruction": task}])
    options = ["--seeds", seeds, "--operators", "reasoning", "--epochs", 1]
    assert generate("evol-instruct", *options, evolve=task + added).reasons == reasons


def test_json_that_holds_no_one_task_is_unparsed(generate, tmp_path):
    run = generate("evol-instruct", *input_for("evol-instruct", tmp_path, count=1), evolve="[1, 2]")
    assert (run.kept, run.reasons) == ([], {"unparsed"})


def test_another_variant_needs_update(generate):
    kept = generate("self-instruct", "--n", 4, model=self_instruct).kept
    run = generate("self-instruct", "--n", 4, "--variant", "alpaca", model=self_instruct)
    assert (run.status, run.sent, run.kept) == (2, [], kept) and "--variant" in run.stderr


def test_a_new_answer_has_none_of_the_old_one_s_scores(generate, tmp_path):
    old = Example.of("Name a fruit.", "Brick.", score=1, answer_score=1, support=0.9, topic="food")
    (row,) = generate("respond", "--seeds", write_rows(tmp_path / "a.jsonl", [old.to_row()])).kept
    assert row.meta.extra == {"topic": "food"}


def test_a_recipe_keeps_the_case_of_a_plug_in(tmp_path, monkeypatch, serve):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "My Tickets.py").write_text(
        "import synth\n"
        "class Tickets(synth.Strategy):\n"
        "    def items(self): return ['a']\n"
        "    async def make(self, item, work): work.keep(synth.Example.of(item, 'b'))\n"
    )
    (tmp_path / "recipe.yaml").write_text("steps:\n- command: Generate My Tickets.py:Tickets\n")
    model = synth.Model(base_url=serve(None).url)
    assert synth.run("recipe.yaml", out="run", model=model).kept == 1


def test_a_follow_up_that_only_retells_the_caption_ends_the_chat(generate, tmp_path):
    caption = "一只橘猫趴在木窗台上晒太阳，窗台上摆着两盆绿萝。"
    (tmp_path / "c.jsonl").write_text(f'{{"image": "a.jpg", "caption": "{caption}"}}', "utf-8")
    replies = {"pairs": "问题：橘猫在做什么？\n回答：晒太阳。", "follow_up": "窗台上摆着两盆绿萝。"}
    run = generate("caption-qa", "--captions", tmp_path / "c.jsonl", "--turns", 2, **replies)
    assert [row.meta.extra["chat_ended"] for row in run.kept] == ["not_a_question"]
