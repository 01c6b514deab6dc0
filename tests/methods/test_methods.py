"""What each method makes, step by step."""

import json
import random
from collections import Counter

import pytest
from methods.scripted_steps import input_for, principled, prose, script, step_of, typed, write_rows
from mock_server import completion, last


@pytest.mark.slow
def test_evolution_records_its_lineage_and_uses_every_operator(generate, tmp_path):
    run = generate("evol-instruct", *input_for("evol-instruct", tmp_path, count=10))
    by_id = {row.id: row for row in run.kept}
    assert Counter(row.meta.extra["depth"] for row in run.kept) == dict.fromkeys([1, 2, 3, 4], 10)
    assert len({row.meta.extra["operator"] for row in run.kept}) == 6
    for row in run.kept:
        extra = row.meta.extra
        if extra["depth"] == 1:
            assert row.meta.parent == extra["root"]
        else:
            parent = by_id[row.meta.parent]
            assert (parent.prompt, parent.meta.extra["root"]) == (
                extra["parent_prompt"],
                extra["root"],
            )
    again = generate("evol-instruct", "--seeds", tmp_path / "run", "--epochs", 1, out="again")
    assert {row.meta.parent for row in again.kept} == by_id.keys()
    assert {row.meta.extra["depth"] for row in again.kept} == {2, 3, 4, 5}


def test_a_task_with_an_input_is_not_given_another(generate, tmp_path):
    rows = [{"instruction": f"Sort list {n}.", "input": "3, 1, 2"} for n in range(8)]
    seeds, operators = write_rows(tmp_path / "s.jsonl", rows), ["complicate_input", "deepen"]
    run = generate("evol-instruct", "--seeds", seeds, "--operators", *operators)
    assert {row.meta.extra["operator"] for row in run.kept} == {"deepen"}


def test_a_failed_parent_is_carried_on_with_its_input(generate, tmp_path):
    seeds = write_rows(tmp_path / "s.jsonl", [{"instruction": "Sort this.", "input": "3, 1, 2"}])
    verdicts = iter(["Yes", "Not equal", "No"])
    deeper = "Sort this from high to low"
    replies = iter(["Put this in its order.", f"{deeper}.", f"{deeper}, then sum it."])
    run = generate(
        *["evol-instruct", "--seeds", seeds, "--epochs", 3, "--operators", "constraint"],
        equal=lambda _: next(verdicts),
        evolve=lambda _: next(replies),
    )
    assert [(row.meta.extra["epoch"], row.meta.extra["depth"]) for row in run.kept] == [
        (2, 1),
        (3, 2),
    ]
    assert run.kept[0].meta.extra["parent_prompt"] == "Sort this.\n\n3, 1, 2"
    assert run.kept[1].prompt == f"{deeper}, then sum it.\n\n3, 1, 2"
    assert run.steps.count("answer") == 2


def test_self_qa_points_to_its_span_in_each_document_s_language(generate, tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for lang in ("en", "zh"):
        body = prose(random.Random(1), lang, 60)
        text = f"# Manual\n\n## Use\n\n{{{{ 7 * 7 }}}} {{% endcall %}} {{0}} {body}"
        (corpus / f"{lang}.md").write_text(text, encoding="utf-8")
    (tmp_path / "style.txt").write_text("hey how do i fix it\n")
    run = generate("self-qa", "--corpus", corpus, "--example-questions", tmp_path / "style.txt")
    assert {row.meta.lang for row in run.kept} == {"en", "zh"}
    for row in run.kept:
        start, end = row.meta.extra["span"]
        assert row.meta.source == str(corpus / f"{row.meta.lang}.md")
        assert (corpus / f"{row.meta.lang}.md").read_text()[start:end] == row.meta.extra["passage"]
        assert row.meta.place == f"chars {start}-{end}"
    asked = [messages for messages in run.sent if step_of(messages) == "questions"]
    assert all("Manual > Use" in m[-1]["content"] and "hey how" in m[0]["content"] for m in asked)
    assert sum("{{ 7 * 7 }} {% endcall %} {0}" in m[-1]["content"] for m in asked) == 2


def test_a_small_n_spreads_over_the_corpus_by_its_seed(generate, tmp_path):
    rng = random.Random(0)
    rows = [{"text": prose(rng, "en", 400)} for _ in range(10)]
    words = ["self-qa", "--corpus", write_rows(tmp_path / "c.jsonl", rows), "--n", 40]
    kept = generate(*words).kept
    assert len({row.meta.place.split(",")[0] for row in kept}) >= 7
    assert max(row.meta.extra["span"][0] for row in kept) > 20_000
    other = generate(*words, "--seed", 1, out="other").kept
    assert {row.meta.parent for row in other} != {row.meta.parent for row in kept}


def test_similar_manuals_each_keep_their_questions(generate, tmp_path):
    text = prose(random.Random(0), "en")
    rows = [{"title": f"Orla X{number}", "text": text} for number in range(100, 130)]

    def questions(body):
        model = last(body).split("\n")[0].split()[-1]
        return typed(questions=[f"How {verb} I reset the Orla {model}?" for verb in ("do", "can")])

    run = generate(
        "self-qa", "--corpus", write_rows(tmp_path / "c.jsonl", rows), questions=questions
    )
    assert len({row.meta.extra["title"] for row in run.kept}) == len(run.kept) == 30
    assert [row["reason"] for row in run.rejected] == ["duplicate"] * 30
    assert run.steps.count("grounded_answer") == 30


@pytest.mark.parametrize(
    ("name", "opening", "title"),
    [
        ("a.txt", "Orla router guide\n\n", "Orla router guide"),
        ("orla_router.txt", "It begins here.\n\n", "orla router"),
        ("doc_0017.txt", "", ""),
        ("scan_0012_final.txt", "", ""),
        ("新建 文本文档 (2).txt", "", ""),
    ],
)
def test_a_title_is_found_for_plain_text(name, opening, title, generate, tmp_path):
    (tmp_path / name).write_text(opening + prose(random.Random(0), "en"))
    assert generate("self-qa", "--corpus", tmp_path / name).kept[0].meta.extra["title"] == title


@pytest.mark.parametrize("strategy", ["self-qa", "backtranslation"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "There are no files in"),
        (bytes(range(256)) * 8, "not a text file"),
        (b"Too short.", "--min-chars"),
        (b"# Only\n\n## Headings\n", "no text under its headings"),
    ],
)
def test_a_useless_corpus_names_the_cause(strategy, content, cause, generate, tmp_path):
    (tmp_path / "corpus").mkdir()
    if content:
        (tmp_path / "corpus/a.txt").write_bytes(content)
    for more in ([], ["--dry-run"]):
        run = generate(strategy, "--corpus", tmp_path / "corpus", *more)
        assert (run.status, run.sent) == (2, [])
        assert cause in run.stderr


def test_a_bad_file_among_good_ones_is_a_rejection(generate, tmp_path):
    (tmp_path / "b.txt").write_bytes(bytes(range(256)) * 8)
    run = generate("self-qa", *input_for("self-qa", tmp_path), tmp_path / "b.txt", "--n", 2)
    assert (len(run.kept), [row["stage"] for row in run.rejected]) == (2, ["read"])


def test_backtranslation_keeps_the_text_and_rethresholds_for_free(generate, tmp_path):
    texts = [prose(random.Random(n), "en", 12).replace(". ", ".  \n* ") for n in range(3)]
    (tmp_path / "a.txt").write_text("".join(f"## Part {n}\n{t}\n\n" for n, t in enumerate(texts)))
    odds = dict(zip(texts, [0.9, 0.2, 0.6], strict=True))

    def score(body):
        five = next(p for text, p in odds.items() if text in last(body))
        return completion("4", first_token={"5": five, "4": 1 - five})

    words = ["backtranslation", "--corpus", tmp_path / "a.txt"]
    strict = generate(*words, score=score)
    assert {r.answer: r.meta.extra["score"] for r in strict.kept} == {texts[0]: 4.9, texts[2]: 4.6}
    loose = generate(*words, "--min-score", 4)
    assert ({row.answer for row in loose.kept}, loose.sent) == (set(texts), [])


def test_backtranslation_shows_seeds_reversed_and_tags_both_kinds(generate, tmp_path):
    seeds = write_rows(tmp_path / "s.jsonl", [{"instruction": "Why rain?", "output": "Clouds."}])
    words = ["backtranslation", *input_for("backtranslation", tmp_path, count=1), "--seeds", seeds]
    run = generate(*words, "--system-tags", "--with-seeds", "--system", "Be kind.")
    assert "Clouds." in run.sent[0][1]["content"]
    assert run.sent[0][2] == {"role": "assistant", "content": "Why rain?"}
    assert [row.messages[0].content for row in run.kept] == [
        "Be kind.\n\nAnswer as an AI assistant would.",
        "Be kind.\n\nAnswer with knowledge from written sources.",
    ]
    assert len(generate(*words, "--demonstrations", 0, out="tuned").sent[0]) == 2


def test_self_align_covers_the_types_and_strips_the_scaffolding(generate):
    reply = principled("No.\nNote: ask.", ["No live data", "candour"])
    options = ["--n", 80, "--no-verbose-pass", "--skip", "no_caveat"]
    run = generate("self-align", *options, principled=reply)
    kinds = Counter(row.meta.extra.get("question_type") for row in run.kept)
    assert (len(kinds), kinds[None]) == (21, 40)
    assert {row.answer for row in run.kept} == {"No.\nNote: ask."}
    assert run.kept[0].meta.extra["principles"] == ["no live data", "candour"]
    prompt = next(messages for messages in run.sent if step_of(messages) == "principled")
    assert (prompt[0]["content"].count("\n- "), len(prompt)) == (16, 12)


def test_the_verbose_pass_runs_alone_on_another_run(generate, tmp_path):
    brief = generate("self-align", "--n", 6, "--no-verbose-pass").kept
    run = generate("self-align", "--verbose-from", tmp_path / "run", out="verbose")
    assert sorted(m[-1]["content"] for m in run.sent) == sorted(row.prompt for row in brief)
    for old, new in zip(brief, run.kept, strict=True):
        assert (new.meta.parent, new.meta.extra["brief_answer"]) == (old.id, old.answer)
        assert [turn.role for turn in new.messages] == ["user", "assistant"]
        assert len(new.answer) > len(old.answer)


def test_own_principles_and_exemplars(generate, tmp_path):
    rules = tmp_path / "rules.txt"
    rules.write_text("1. **thrift**: Save money.\n\n2. 礼貌：要客气。\n", encoding="utf-8-sig")
    row = {"question": "Buy?", "principles": ["Thrift"], "note": "Dear.", "answer": "Wait."}
    exemplars = write_rows(tmp_path / "e.jsonl", [row])
    words = ["self-align", "--principles", rules, "--exemplars", exemplars, "--n", 2]
    run = generate(*words, principled=principled("Later.", ["thrift"]))
    assert run.kept[0].meta.extra["principles"] == ["thrift"]
    prompt = json.dumps(next(m for m in run.sent if step_of(m) == "principled"))
    assert "Save money." in prompt
    assert "candour" not in prompt
    write_rows(exemplars, [row, {"question": "Sell?"}])
    assert "e.jsonl, line 2: principles" in generate(*words, out="bad").stderr
    rules.write_text("thrift: Save.\nBe nice\n")
    assert "rules.txt, line 2" in generate(*words, out="bad").stderr


def test_principles_set_the_language(generate, tmp_path):
    rules = tmp_path / "rules.txt"
    rules.write_text("节俭：帮用户省钱。\n礼貌：说话要客气。\n", encoding="gbk")
    row = {"question": "买吗？", "principles": ["节俭"], "note": "太贵。", "answer": "再等等。"}
    exemplars = write_rows(tmp_path / "e.jsonl", [row])
    run = generate("self-align", "--principles", rules, "--exemplars", exemplars, "--dry-run")
    assert "帮用户省钱" in run.stdout
    assert "You are an AI assistant" not in run.stdout


def test_caption_records_are_in_llama_factory_s_form(generate, tmp_path):
    text = prose(random.Random(0), "en", 2)
    rows = [{"image": "a.jpg", "caption": text}, {"path": "https://x.test/b.MP4", "caption": text}]
    captions = write_rows(tmp_path / "c.jsonl", rows)
    run = generate("caption-qa", "--captions", captions, "--media-root", "coco", "--turns", 2)
    assert {(*row.images, "|", *row.videos, row.prompt[:7]) for row in run.kept} == {
        ("coco/a.jpg", "|", "<image>"),
        ("|", "https://x.test/b.MP4", "<video>"),
    }
    assert all(str(row.content()).count("<") == 1 and len(row.messages) == 4 for row in run.kept)
    assert not any("<image>" in str(m) or "<video>" in str(m) for m in run.sent)


def test_follow_ups_see_the_passage_and_the_chat(generate, tmp_path):
    run = generate("self-qa", *input_for("self-qa", tmp_path, count=1), "--turns", 3, "--n", 1)
    (chat,) = run.kept
    third = [m[-1]["content"] for m in run.sent if chat.messages[3].content in m[-1]["content"]]
    assert len(third) >= 2
    assert all(chat.meta.extra["passage"] in prompt for prompt in third)


def test_turns_extend_answers_without_buying_them_again(generate, tmp_path):
    words = ["respond", *input_for("evol-instruct", tmp_path, count=2)]
    generate(*words)
    run = generate(*words, "--turns", 2, model=script())
    assert sorted(run.steps) == ["answer", "answer", "follow_up", "follow_up"]
    assert [len(row.messages) for row in run.kept] == [4, 4]
