import sqlite3
from contextlib import closing

import pytest
from scripted_model import echo

import synth


@pytest.fixture
def made(serve, answer_rows):
    """A finished run's folder, and a function that repeats its command and buys nothing."""
    server = serve(echo)
    folder = answer_rows("--base-url", server.url)[2].path

    def rerun(cli, *more):
        files = ["--seeds", folder.parent / "20.txt", "--out", folder]
        status, *said = cli("generate", "respond", *files, "--base-url", server.url, *more)
        return status, "".join(said), len(server.requests) - 20

    return folder, rerun


def export(cli, source, out):
    status, *said = cli("export", source, "--format", "messages", "--out", out)
    return status, "".join(said)


DAMAGE = [
    lambda file: file.unlink(),
    lambda file: file.write_text(""),
    lambda file: file.write_bytes(file.read_bytes()[:200]),
]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_manifest_is_restored_from_the_journal(made, cli, damage, tmp_path):
    folder, rerun = made
    saved = (folder / "manifest.json").read_bytes()
    damage(folder / "manifest.json")
    assert "kept 20, rejected 0" in export(cli, folder, tmp_path / "o/o.jsonl")[1]
    assert (folder / "manifest.json").read_bytes() == saved
    damage(folder / "manifest.json")
    assert rerun(cli)[::2] == (0, 0)


@pytest.mark.parametrize("damage", DAMAGE)
def test_without_a_copy_only_the_runs_own_command_rebuilds_it(made, cli, damage, tmp_path):
    folder, rerun = made
    with closing(sqlite3.connect(folder / "journal.sqlite")) as journal, journal:
        journal.execute("DELETE FROM facts WHERE name = 'manifest'")  # as the first release left it
    damage(folder / "manifest.json")
    status, said = export(cli, folder, tmp_path / "o/o.jsonl")
    assert (status, "manifest.json is lost or damaged" in said) == (2, True)
    assert cli("dedup", tmp_path / "20.txt", "--out", folder)[0] == 2
    assert (*rerun(cli)[::2], synth.Run(folder).kept) == (0, 0, 20)


def test_records_without_a_manifest_or_replies_are_not_bought_again(made, cli):
    folder, rerun = made
    (folder / "manifest.json").unlink()
    (folder / "journal.sqlite").write_text("")
    status, said, sent = rerun(cli)
    assert (status, "has none of the replies" in said, sent) == (2, True, 0)
    assert rerun(cli, "--update")[::2] == (0, 20)


def forget_five(file):
    with closing(sqlite3.connect(file)) as journal, journal:
        journal.execute("DELETE FROM replies WHERE rowid > 15")


@pytest.mark.parametrize(("damage", "held"), [(DAMAGE[0], 0), (DAMAGE[1], 0), (forget_five, 15)])
def test_lost_replies_are_bought_again_only_on_request(made, cli, damage, held):
    folder, rerun = made
    damage(folder / "journal.sqlite")
    for _ in range(2):
        status, said, sent = rerun(cli)
        assert (status, sent, f"has {held} of the 20 replies" in said) == (2, 0, True)
    assert len(list(synth.Run(folder).records())) == 20
    assert rerun(cli, "--update")[::2] == (0, 20 - held)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_shortened_output_is_named_and_written_again(made, cli, damage, tmp_path):
    folder, rerun = made
    saved = (folder / "data.jsonl").read_bytes()
    damage(folder / "data.jsonl")
    status, said = export(cli, folder, tmp_path / "o/o.jsonl")
    assert (status, "of the run's 20 records" in said) == (2, True)
    status, said, sent = rerun(cli)
    assert (status, sent, "written again" in said) == (0, 0, True)
    assert (folder / "data.jsonl").read_bytes() == saved


@pytest.mark.parametrize("name", ["review.jsonl", "unused.jsonl", "Data.jsonl", "manifest.json"])
def test_export_overwrites_none_of_a_runs_files(made, cli, name):
    status, said = export(cli, made[0], made[0] / name)
    assert (status, "belongs to a run" in said) == (2, True)


def test_the_journal_needs_no_shared_memory(serve, answer_rows, tmp_path):
    """A network file system has none, and SQLite keeps it in a -shm file."""
    seen = set()

    def script(body):
        seen.update(path.name for path in (tmp_path / "run").glob("journal*"))
        return echo(body)

    answer_rows("--base-url", serve(script).url, "--concurrency", 1)
    assert seen == {"journal.sqlite", "journal.sqlite-wal"}
    with closing(sqlite3.connect(tmp_path / "run/journal.sqlite")) as journal:
        assert journal.execute("PRAGMA journal_mode").fetchone() == ("delete",)
