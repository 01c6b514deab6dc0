import pytest
from methods.scripted_steps import questions, typed, write_rows

from synth.checks.rules.wrong_language import wrong_language
from synth.text.language_detection import detect_language
from synth.text.languages import language_code

GERMAN = "Erkläre bitte, warum der Himmel am Abend rot wird."
TEXTS = {
    "de": GERMAN,
    "fr": "Explique pourquoi le ciel devient rouge le soir.",
    "ja": "夕方に空が赤くなる理由を説明してください。",
    "ru": "Объясни, почему вечером небо становится красным.",
    "th": "ช่วยอธิบายว่าทำไมท้องฟ้าถึงเป็นสีแดงในตอนเย็น",
    "zh": "请解释傍晚的天空为什么会变红。",
    "en": "Explain why the sky turns red in the evening.",
}


@pytest.mark.parametrize("lang", TEXTS)
def test_a_rows_language_is_its_own(generate, tmp_path, lang):
    seeds = write_rows(tmp_path / "s.jsonl", [{"prompt": TEXTS[lang]}])
    (row,) = generate("respond", "--seeds", seeds, model=lambda _: "42").kept
    assert row.meta.lang == lang
    assert [code for code in TEXTS if not wrong_language(TEXTS[lang], code)] == [lang]


@pytest.mark.parametrize(
    "text",
    [
        "Press Reset.",
        "def f(x): return x + 1",
        "12 + 30 = ?",
        "The start of an El Niño",
        "Compute 4^2 + 9",
        'Translate "Il pleut beaucoup aujourd\'hui à Lyon".',
    ],
)
def test_fragments_and_code_are_in_no_other_language(text):
    assert (detect_language(text), wrong_language(text, "de")) == ("en", None)


def test_another_language_is_named_in_the_english_prompts(generate):
    tasks = typed(tasks=[TEXTS["en"], GERMAN])
    answer = typed(examples=[{"input": "", "output": "Weil blaues Licht stärker gestreut wird."}])
    run = generate(
        "self-instruct",
        "--lang",
        "German",
        "--n",
        1,
        tasks=tasks,
        classify="Yes",
        input_first=answer,
    )
    assert [(row.prompt, row.meta.lang) for row in run.kept] == [(GERMAN, "de")]
    assert run.rejected[0]["detail"] == "it is in English, not German"
    assert "Write in German." in run.sent[0][0]["content"]
    assert "Write in German." in run.sent[0][-1]["content"]


def test_questions_follow_their_document_and_a_capital_is_no_name(generate, tmp_path):
    text = "Die Fähre nach Amrum fährt im Sommer täglich um acht Uhr vom Hafen ab. " * 2
    corpus = write_rows(tmp_path / "c.jsonl", [{"text": text + "Hunde dürfen mitfahren."}])
    question, answer = (
        "Wann fährt die Fähre nach Amrum ab?",
        "Die Abfahrt ist im Sommer täglich um acht Uhr.",
    )
    run = generate(
        "self-qa", "--corpus", corpus, questions=questions(question), grounded_answer=answer
    )
    assert [(row.answer, row.meta.lang) for row in run.kept] == [(answer, "de")]


def test_a_users_prompt_for_that_language_is_taken(generate, tmp_path):
    (folder := tmp_path / "prompts/self-instruct/de").mkdir(parents=True)
    (folder / "tasks.jinja").write_text("Schreibe vier Aufgaben.")
    run = generate("self-instruct", "--lang", "de", "--prompts", tmp_path / "prompts", "--dry-run")
    # It shows no JSON, so the schema follows it.
    assert "[user]\nSchreibe vier Aufgaben.\n\n" in run.stdout and '"maxItems":8' in run.stdout
    assert "Write in German." not in run.stdout.partition("===== classify")[0]


def test_codes_and_names(generate):
    assert list(map(language_code, ["DE", "deu", "german", "Chinese"])) == ["de", "de", "de", "zh"]
    assert "ISO 639" in generate("self-instruct", "--lang", "pt-BR").stderr
