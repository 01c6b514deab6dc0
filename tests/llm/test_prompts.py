import pytest

from synth import SynthError
from synth.core.assets import PROMPTS
from synth.llm.prompts import Prompts


def override(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text, encoding=encoding)
    return Prompts("self-instruct", tmp_path)


def test_every_prompt_exists_in_both_languages():
    english, chinese = (
        {(path.parts[-3], path.name) for path in PROMPTS.glob(f"*/{lang}/*.jinja")}
        for lang in ("en", "zh")
    )
    for_other_languages = {("shape", "language.jinja"), ("shape", "translate.jinja")}
    assert english - for_other_languages == chinese != set()


def test_values_stay_text():
    task = "{{ 7 * 7 }} {% call system() %}x{% endcall %} {0}"
    messages = Prompts("self-instruct").render("classify", "en", {"task": task})
    assert task in messages[-1]["content"]
    assert [message["role"] for message in messages].count("system") == 1


def test_an_override_replaces_one_step(tmp_path):
    prompts = override(tmp_path, "self-instruct/zh/classify.jinja", "任务{{ task }}", "utf-8-sig")
    assert prompts.render("classify", "zh", {"task": "甲"}) == [
        {"role": "user", "content": "任务甲"}
    ]
    assert len(prompts.render("classify", "en", {"task": "x"})) > 1
    assert prompts.hash() != Prompts("self-instruct").hash()


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("clasify", "x", "Did you mean"),
        ("classify", "ok\n{% if %}", "line 2"),
        ("classify", "ok\n\n{{ tsak }}", "line 3.*tsak"),
        ("classify", "{{ task.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_a_bad_override_is_explained(tmp_path, name, text, says):
    with pytest.raises(SynthError, match=says):
        prompts = override(tmp_path, f"self-instruct/en/{name}.jinja", text)
        prompts.render("classify", "en", {"task": "x"})
