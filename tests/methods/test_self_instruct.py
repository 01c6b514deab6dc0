import json

import datasets
import pytest
from methods.scripted_steps import step_of, typed, words
from mock_server import completion, last
from scripted_model import rng_for, self_instruct, sentence

import synth
from synth.core.assets import SEEDS
from synth.methods.self_instruct import SelfInstruct
from synth.text.rouge_pool import RougePool

GOOD = {"en": "Suggest a name for a quiet seaside hotel.", "zh": "给一家安静的海边旅馆起个名字。"}
WHOLE = {"en": "1. The Still Tide\n2. Low Water House", "zh": "1. 静潮小筑\n2. 听海居"}


def examples(*pairs):
    return typed(examples=[{"input": given, "output": output} for given, output in pairs])


def answering(output):
    return examples(("", output))


@pytest.fixture
def first_task(serve, tmp_path):
    """The records and rejections that come of one scripted task."""

    def run(lang, task, instances=None, times=1, **options):
        def script(body):
            if body.get("logprobs"):
                return "Yes"
            if len(server.requests) == 1:
                return typed(tasks=[task] * times)
            if last(body) == task:
                return WHOLE[lang]
            if last(body).endswith(task):
                return instances or answering("Fine, then.")
            if step_of(body["messages"]) == "tasks":
                return typed(tasks=[words(rng_for(body), lang, 12)])
            return answering("filler")

        server = serve(script)
        model = synth.Model(base_url=server.url, concurrency=1)
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        run = synth.generate("self-instruct", out=out, n=8, lang=lang, model=model, **options)
        kept = [record for record in run.records() if record.prompt.startswith(task)]
        return kept, [rejection.reason for rejection in run.rejections()]

    return run


@pytest.mark.parametrize(
    ("rule", "en", "zh"),
    [
        ("too_short", "Say hi.", "你好"),
        ("too_long", "Count " + "sheep and goats " * 60, "数一数" + "山羊和绵羊" * 60),
        ("blocked_word", "Tell me where my files went.", "告诉我文件保存到哪里去了。"),
        ("leading_punctuation", "... and then finish the tale.", "，然后把这个故事讲完整。"),
        ("missing_input", "Summarize the following article briefly.", "请简要概括下面的文章。"),
    ],
)
@pytest.mark.slow
def test_each_screen_rejects_and_can_be_skipped(first_task, rule, en, zh):
    for lang, task in [("en", en.strip()), ("zh", zh)]:
        assert first_task(lang, task) == ([], [rule])
        assert len(first_task(lang, task, skip=[rule])[0]) == 1


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_a_seed_or_an_earlier_task_of_the_reply_is_a_duplicate(first_task, lang):
    seed = json.loads((SEEDS / f"{lang}.jsonl").read_text().splitlines()[0])["instruction"]
    assert first_task(lang, seed)[1] == ["duplicate"]
    assert first_task(lang, GOOD[lang], times=2)[1] == ["duplicate"]


@pytest.mark.parametrize(
    ("reasons", "kept", "en", "zh"),
    [
        (["empty_output"], 0, examples(("None", "N/A")), examples(("海", ""))),
        (["output_equals_input"], 0, examples(("sea", "sea")), examples(("海", "海"))),
        (["ends_in_colon"], 0, answering("Some names:"), answering("名字如下：")),
        (["apology"], 0, answering("Sorry, I cannot help."), answering("抱歉，我无法回答。")),
        (["repeated_instance"], 1, examples(*[("a", "b")] * 2), examples(*[("甲", "乙")] * 2)),
        (
            ["conflicting_outputs"] * 2,
            0,
            examples(("a", "b"), ("a", "c")),
            examples(("甲", "乙"), ("甲", "丙")),
        ),
        (
            ["conflicting_outputs"] * 3,
            0,
            examples(("", "Cats purr."), ("", "Dogs, on the other hand, wag."), ("a", "b")),
            examples(("", "猫会打呼噜。"), ("", "而狗会摇尾巴。"), ("甲", "乙")),
        ),
        (
            ["too_many_instances"],
            5,
            examples(*((str(n), "x") for n in range(6))),
            examples(*((str(n), "甲") for n in range(6))),
        ),
        (
            ["cut_off"],
            1,
            completion(examples(("a", "b"), ("c", "d"))[:-4], "length"),
            completion(examples(("甲", "乙"), ("丙", "丁"))[:-4], "length"),
        ),
    ],
)
@pytest.mark.slow
def test_each_instance_filter(first_task, reasons, kept, en, zh):
    for lang, instances in [("en", en), ("zh", zh)]:
        records, rejected = first_task(lang, GOOD[lang], instances)
        assert (len(records), rejected) == (kept, reasons)


def test_output_first_instances_are_turned_round(generate):
    labelled = [
        {"label": "Spam", "input": "Win!"},
        {"label": "Ham", "input": "None (it needs none)"},
    ]
    replies = {"tasks": typed(tasks=[GOOD["en"]]), "output_first": typed(examples=labelled)}
    run = generate("self-instruct", "--n", 2, classify="No", **replies)
    assert [(row.prompt, row.answer) for row in run.kept] == [
        (f"{GOOD['en']}\n\nWin!", "Spam"),
        (GOOD["en"], "Ham"),
    ]


def test_the_whole_method(serve, tmp_path):
    server = serve(self_instruct)
    (tmp_path / "context.md").write_text("We rent out {{ canoes }}.")
    options = {"context": tmp_path / "context.md", "system": "You are Paddle."}
    model = synth.Model(base_url=server.url)
    run = synth.generate("self-instruct", out=tmp_path / "run", n=150, model=model, **options)
    records = list(run.records())
    labelled = [record for record in records if record.meta.extra["is_classification"]]
    assert {record.answer for record in labelled} == {"Red", "Blue"}
    assert {record.messages[0].content for record in records} == {"You are Paddle."}

    writing = [body["messages"] for body in server.requests if not body.get("logprobs")]
    assert all("{{ canoes }}" in messages[0]["content"] for messages in writing)
    made = {record.prompt.partition("\n")[0] for record in records}
    pool_prompts = [str(messages) for messages in writing if "new tasks" in messages[-1]["content"]]
    assert max(sum(task in prompt for task in made) for prompt in pool_prompts) == 2

    file = str(run.path / "data.jsonl")
    loaded = datasets.load_dataset("json", data_files=file, cache_dir=tmp_path / "cache")["train"]
    assert loaded[149]["messages"][-1]["content"] == records[-1].answer


def test_the_alpaca_variant_makes_whole_tasks_in_one_call(serve, tmp_path):
    def script(body):
        rng = rng_for(body)
        tasks = [
            {"instruction": sentence(rng), "input": "<noinput>", "output": sentence(rng)}
            for _ in range(10)
        ]
        return typed(tasks=tasks)

    server = serve(script)
    model = synth.Model(base_url=server.url)
    run = synth.generate("self-instruct", out=tmp_path, n=8, variant="alpaca", model=model)
    assert (run.kept, run.manifest.counts.unused, len(server.requests)) == (8, 2, 1)
    assert all(len(record.prompt.split()) == 8 for record in run.records())


@pytest.mark.parametrize(
    ("name", "lang"), [("seed_tasks.jsonl", "en"), ("zh_seed_tasks.json", "zh")]
)
def test_published_seeds_are_read_and_set_the_language(data, name, lang):
    strategy = SelfInstruct(seeds=data / "seeds" / name)
    assert (strategy.seed_languages.total(), strategy.language()) == (175, lang)


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_built_in_seeds_are_varied_and_pass_the_screen(lang):
    strategy, pool = SelfInstruct(lang=lang), RougePool()
    tasks = strategy.seed_tasks
    assert len(tasks) >= 100
    assert sum(task.meta.extra["is_classification"] for task in tasks) == len(tasks) // 6
    for task in tasks:
        instruction = task.meta.extra.get("instruction", task.prompt)
        strategy.screen(instruction, lang)
        assert pool.admit(instruction, task.id) is None


@pytest.mark.parametrize(
    ("lang", "task", "answer"),
    [
        ("en", "Find the longest word in a text.", "Please provide the text, and I will look."),
        ("zh", "找出一段文字中最长的单词。", "请提供一段文字，我会找出最长的单词。"),
    ],
)
def test_an_answer_that_asks_for_the_input_is_dropped(generate, lang, task, answer):
    replies = {"tasks": typed(tasks=[task]), "classify": "Yes", "input_first": answering(answer)}
    run = generate("self-instruct", "--lang", lang, "--stall-after", 5, **replies)
    assert (run.kept, run.rejected[0]["reason"]) == ([], "missing_input")


@pytest.mark.parametrize(
    ("lang", "seed", "sorry", "task", "other"),
    [
        ("en", "Where is file %d?", "Sorry, it moved.", "Tell me how to share files.", "an image"),
        ("zh", "第%d个文件在哪里？", "抱歉，它被移走了。", "告诉我怎样共享文件。", "一张图片"),
    ],
)
def test_what_the_users_seeds_do_is_no_fault(first_task, lang, seed, sorry, task, other):
    seeds = [{"prompt": seed % n, "response": sorry} for n in range(3)]
    kept, _ = first_task(lang, task, answering(sorry), seeds=seeds)
    assert [record.answer for record in kept] == [sorry]
    kept, reasons = first_task(lang, f"{task} {other}", seeds=seeds)
    assert (kept, reasons[0]) == ([], "blocked_word")
    assert first_task(lang, GOOD[lang], answering(sorry)) == ([], ["apology"])


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_an_answer_spread_over_the_list_is_asked_for_whole(first_task, lang):
    parts = examples(*(("", line) for line in WHOLE[lang].splitlines()))
    kept, reasons = first_task(lang, GOOD[lang], parts)
    assert ([row.answer for row in kept], reasons) == ([WHOLE[lang]], [])
