"""The embedded model is given no work in another language."""

import json

import pytest

import synth
from synth.llm.backends.in_process import InProcessBackend
from synth.llm.request import Reply
from synth.llm.settings import DEFAULT_MODEL

CHINESE = [f"请解释第{n}条规定的含义，并举一个例子。" for n in range(20)]
ENGLISH = [f"Explain what rule {n} means." for n in range(20)]


@pytest.fixture
def asked(monkeypatch, tmp_path):
    """The requests that reach a model in this process, which is scripted."""
    requests = []

    async def identify(self):
        return self._name

    async def complete(self, request, key, seed):
        requests.append(request)
        return Reply(f"It means what it says, number {len(requests)}.", token_logprobs=[-1.0])

    monkeypatch.setattr(InProcessBackend, "identify", identify)
    monkeypatch.setattr(InProcessBackend, "complete", complete)
    monkeypatch.chdir(tmp_path)
    rows = [{"instruction": text, "output": "这条规定要求提前登记。"} for text in CHINESE]
    (tmp_path / "zh.json").write_text(json.dumps(rows))
    (tmp_path / "zh.md").write_text("\n\n".join(CHINESE), "utf-8")
    (tmp_path / "spec.yaml").write_text(
        "columns: {n: {choices: [1, 2]}}\nsteps: {poem: {prompt: '写第{{ n }}首关于秋天的诗。'}}\n"
        "record: {user: 'Poem {{ n }}', assistant: '{{ poem }}'}\n",
        "utf-8",
    )
    return requests


@pytest.mark.parametrize(
    ("command", "language"),
    [
        ("generate self-instruct --lang zh --n 3", "Chinese"),
        ("generate self-instruct --lang de --n 3", "German"),
        ("generate respond --seeds zh.json", "Chinese"),
        (f"generate respond --seeds zh.json --model {DEFAULT_MODEL}", "Chinese"),
        ("generate self-qa --corpus zh.md", "Chinese"),
        ("generate custom --spec spec.yaml --n 2", "Chinese"),
        ("filter zh.json --judge", "Chinese"),
        ("eval zh.json", "Chinese"),
        ("run documents-to-training --input zh.md --set encode.enabled=false", "Chinese"),
    ],
)
def test_it_is_refused_and_another_model_is_named(cli, asked, command, language):
    status, _, err = cli(*command.split(), "--out", "run")
    assert (status, asked) == (2, [])
    assert f"in {language}" in err and "--model Qwen/" in err


def test_as_a_judge_it_is_refused_by_its_own_flag(cli, asked):
    words = ["eval", "zh.json", "--model", "other", "--out", "run", "--judge-model"]
    status, _, err = cli(*words, DEFAULT_MODEL)
    assert (status, "--judge-model Qwen/" in err) == (2, True)


@pytest.mark.parametrize(
    "command",
    ["generate respond --seeds zh.json --model other", f"eval zh.json --model {DEFAULT_MODEL}"],
)
def test_another_model_may_do_it_and_a_named_one_may_be_scored(cli, asked, command):
    assert cli(*command.split(), "--out", "run")[0] == 0
    assert len(asked) >= 20


def test_a_stray_row_is_rejected_and_a_quoted_word_is_not(cli, asked, tmp_path):
    lines = [CHINESE[0], "What does the word 谢谢 mean in English?", *ENGLISH]
    (tmp_path / "mixed.txt").write_text("\n".join(lines), "utf-8")
    assert cli("generate", "respond", "--seeds", "mixed.txt", "--out", "run")[0] == 0
    assert [x.reason for x in synth.Run("run").rejections()] == ["not_english"]
    assert len(asked) == 21


def test_a_chinese_system_prompt_is_chinese_work(cli, asked, tmp_path):
    (tmp_path / "en.txt").write_text("\n".join(ENGLISH), "utf-8")
    words = "--seeds", "en.txt", "--system", "请始终用中文回答用户的问题。", "--out", "run"
    status, _, error = cli("generate", "respond", *words)
    assert (status, asked) == (2, []) and "in Chinese" in error
