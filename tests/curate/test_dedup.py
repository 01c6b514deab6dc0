import json

from synth.curate.dedup import dedup


def write(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def chat(*asked):
    return {"messages": [{"role": "user", "content": text} for text in asked]}


def test_a_rejection_names_the_match_and_the_score(cli, tmp_path):
    source = write(tmp_path / "in.jsonl", "如何申请退货", "Name a river", "如何申请换货", 5)
    status, out, _ = cli("dedup", source, "--out", tmp_path / "run")
    assert (status, "kept 2, rejected 2" in out) == (0, True)
    run = dedup(source, out=tmp_path / "run")
    first, near, broken = next(run.records()), *run.rejections()
    assert near.detail == f"ROUGE-L 0.833 with {first.id} ({source}, line 1)"
    assert (near.reason, near.record.prompt) == ("near_duplicate", "如何申请换货")
    assert (broken.stage, broken.record) == ("read", "5")
    assert dedup(source, out=tmp_path / "loose", threshold=0.9).kept == 3


def test_chats_that_only_open_alike_stay(tmp_path):
    rows = chat("Hi", "Name a long river"), chat("Hi", "Fix my code"), chat("Hi", "Fix my code!")
    assert dedup(write(tmp_path / "in.jsonl", *rows), out=tmp_path / "run").kept == 2


def test_one_question_about_different_pictures_stays(tmp_path):
    rows = [chat("<image>What is this?") | {"images": [name]} for name in ("a", "b", "a")]
    assert dedup(write(tmp_path / "in.jsonl", *rows), out=tmp_path / "run").kept == 2


def test_against_a_file_with_its_own_columns(tmp_path):
    source = write(tmp_path / "in.jsonl", {"Ask": "Name a long river"}, {"Ask": "Fix my code"})
    old = write(tmp_path / "old.jsonl", {"instruction": "Name a very long river"}, 5)
    run = dedup(source, out=tmp_path / "run", against=old, columns={"instruction": "Ask"})
    assert [example.prompt for example in run.records()] == ["Fix my code"]
    assert "old.jsonl, line 1" in next(run.rejections()).detail
    assert "Unreadable rows in --against: 1" in str(run)


def test_a_run_is_an_input_and_its_records_are_unchanged(tmp_path):
    first = dedup(write(tmp_path / "in.jsonl", "One", "Two"), out=tmp_path / "a")
    assert list(dedup(first, out=tmp_path / "b").records()) == list(first.records())


def test_a_missing_input_leaves_no_folder(cli, tmp_path):
    status, _, err = cli("dedup", tmp_path / "no.jsonl", "--out", tmp_path / "run")
    assert (status, "no file or folder" in err, (tmp_path / "run").exists()) == (2, True, False)
