"""Replies and reruns that must not give wrong records with status 0."""

import pytest
from methods.scripted_steps import (
    input_for,
    pairs,
    principled,
    questions,
    script,
    typed,
    write_rows,
)
from mock_server import completion
from scripted_model import self_instruct

import synth
from synth import Example

FERRY = "The Brindle ferry crosses the estuary every hour from dawn. A ticket costs 4 euros. " * 2
ASKED = "How much is a Brindle ferry ticket?"


@pytest.fixture
def ask_about_ferry(generate, tmp_path):
    (tmp_path / "brindle.md").write_text(FERRY)
    words = ["self-qa", "--corpus", tmp_path / "brindle.md"]
    return lambda reply, answer="A ticket costs 4 euros.": generate(
        *words, questions=reply, grounded_answer=answer
    )


# A server may ignore the schema.


@pytest.mark.parametrize(
    "form",
    [
        "\n {} \n",
        "```json\n{}\n```",
        "```\r\n{}\r\n```",
        "Here are the questions:\n\n```json\n{}\n```\n\nI hope that this helps!",
        "Here are the questions: {} I hope that this helps!",
    ],
)
def test_json_is_read_without_what_surrounds_it(ask_about_ferry, form):
    run = ask_about_ferry(form.format(questions(f" {ASKED}\n")))
    assert ([row.prompt for row in run.kept], run.rejected) == ([ASKED], [])
    assert run.steps.count("questions") == 1


def test_a_list_that_is_too_long_is_accounted_for_and_not_bought_again(ask_about_ferry):
    run = ask_about_ferry(questions(*[ASKED] * 30))
    assert ([row.prompt for row in run.kept], run.steps.count("questions")) == ([ASKED], 1)
    assert len(run.rejected) == 29


@pytest.mark.parametrize(
    "reply",
    [
        f"1. {ASKED}\n   Answer: 4 euros.",
        typed(questions=["Why is the Brindle ferry called the "]),  # at an unescaped quotation mark
        typed(questions=[{"question": ASKED, "answer": "4 euros."}]),
        f"Here they are: {questions(ASKED)} I hope that this helps!",
        typed(questions=ASKED),
        questions(),
    ],
)
def test_a_reply_of_another_shape_is_asked_for_again(ask_about_ferry, reply):
    replies = iter([reply, questions(ASKED)])
    run = ask_about_ferry(lambda _: next(replies))
    assert ([row.prompt for row in run.kept], run.rejected) == ([ASKED], [])


def test_a_reply_that_never_fits_gives_no_row(ask_about_ferry):
    run = ask_about_ferry(f"1. {ASKED}")
    assert (run.kept, run.reasons, run.steps) == ([], {"invalid_shape"}, ["questions"] * 3)


@pytest.mark.parametrize("opening", ["", "Sure:\n```json\n"])
def test_a_cut_off_list_gives_its_finished_items(ask_about_ferry, opening):
    reply = opening + questions(ASKED, "When does the Brindle ferry first cross?")[:-9]
    run = ask_about_ferry(completion(reply, "length"))
    assert ([row.prompt for row in run.kept], run.reasons) == ([ASKED], {"cut_off"})


@pytest.mark.parametrize("lost", [6, 20, 40])
def test_half_a_pair_is_not_kept(generate, tmp_path, lost):
    scene = {"image": "a.jpg", "caption": "A black cat sits on a red sofa."}
    reply = pairs(("What colour is the cat?", "Black."), ("Where does it sit?", "On a red sofa."))
    captions = write_rows(tmp_path / "c.jsonl", [scene])
    run = generate("caption-qa", "--captions", captions, pairs=completion(reply[:-lost], "length"))
    assert ([row.answer for row in run.kept], run.reasons) == (["Black."], {"cut_off"})


@pytest.mark.parametrize(
    "replies",
    [[questions("Brindle 渡轮的票价是多少？")], [questions(ASKED), "船票的价格是 4 欧元。"]],
)
def test_a_turn_in_another_language_is_rejected(ask_about_ferry, replies):
    run = ask_about_ferry(*replies)
    assert (run.kept, run.reasons) == ([], {"wrong_language"})


@pytest.mark.parametrize(
    ("strategy", "replies"),
    [
        ("backtranslation", {"backward": "请解释一下这条渡轮的票价是怎么定的？"}),
        ("caption-qa", {"pairs": pairs(("图中的人正在做什么？", "在划船。"))}),
        (
            "evol-instruct",
            {"evolve": "请详细解释一下这条渡轮的票价是怎么定的，并且说明其中的原因。"},
        ),
        (
            "self-align",
            {
                "tasks": typed(tasks=["请解释一下这条渡轮的票价是怎么定的。"]),
                "question": "明天的票价是多少？",
            },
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
    replies = {"pairs": pairs(("橘猫在做什么？", "晒太阳。")), "follow_up": "窗台上摆着两盆绿萝。"}
    run = generate("caption-qa", "--captions", tmp_path / "c.jsonl", "--turns", 2, **replies)
    assert [row.meta.extra["chat_ended"] for row in run.kept] == ["not_a_question"]


def test_an_answer_that_broke_off_at_a_quotation_mark_is_asked_for_again(generate):
    answers = iter(["The exercise is called the "])
    model = script(principled=lambda *_: principled(next(answers, "It is called the 'burpee'.")))
    run = generate("self-align", "--n", 2, "--red-team-share", 0, "--no-verbose-pass", model=model)
    assert {row.answer for row in run.kept} == {"It is called the 'burpee'."}
