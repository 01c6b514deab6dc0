"""The folders that a release wrote open whole, and nothing in them is paid for twice.

scripts/record_release.py made them. A failure here is a fault of today's code: never record again.
"""

import json
import shutil
from pathlib import Path

import pytest
from compatibility.public_surface import broken_promises
from compatibility.review_client import reviewing
from compatibility.stored_commands import (
    RELEASES,
    as_opened,
    as_written,
    commands_of,
    journalled,
    run_synth,
)
from pydantic import TypeAdapter
from typing_extensions import TypedDict

import synth
from synth.core.extra import Extra
from synth.llm import prompts

COMMANDS = [command for release in RELEASES for command in commands_of(release)]
EXTRA = TypeAdapter(TypedDict("Extra", Extra.__annotations__, total=False))  # as Pydantic wants it
ADDED = "Take care over each word."
# Today's code asks otherwise than the release did, so only --update remakes or extends these.
NOW_TYPED = {"self-instruct", "self-instruct-zh", "self-instruct-alpaca", "budget", "recipe"}
NOW_TYPED |= {"self-align", "self-align-zh", "rounds-self-align", "self-qa", "self-qa-zh-turns"}
NOW_TYPED |= {"caption-qa", "documents-to-model", "facts", "facts-zh"}
# The folders of 0.1.0 keep no prompts, and numbered an item's later samples in another way.
REWORDED = {"evol-instruct", "evol-instruct-zh", "backtranslation", "backtranslation-zh-judge"}
REWORDED |= {"wordy-judge", "respond-turns", "every-member", "shared-prompt"}
REWORDED |= {"table-errors", "table-match", "table-schema"}
# These are free to make again, with the same chats or tokens, otherwise described or split.
REMADE = {"encode", "rounds-backtranslation", "rounds-waiting"}
MIGRATED = (  # test_migration.py has what each becomes
    *("/format_version", "/hashes/prompts", "/settings/entailment_model", "/settings/threshold"),
    *("/stats/steps lacks {", "/notes lacks Use it with "),
)


def keeps_prompts(command):
    return command.release.name != "0.1.0"


def asks_otherwise(command):
    return command.name in NOW_TYPED or (command.name in REWORDED and not keeps_prompts(command))


def goes_on_unasked(command):
    """A further column's cells come between those of the old ones."""
    return command.more and not asks_otherwise(command) and command.name != "table-errors"


def commands(wanted=lambda command: True):
    return pytest.mark.parametrize("command", list(filter(wanted, COMMANDS)), ids=str)


def assert_rerun_is_free(command, stored, server):
    status, errors = command.run(server)
    is_unfinished = command.status and asks_otherwise(command)
    assert status == (2 if is_unfinished else command.status), errors
    assert not server.requests
    old, new = as_written(stored / command.out), as_written(command.out)
    if command.name in REMADE:
        assert contents(new) == contents(old) != []
    elif not command.reread:
        assert {name: new.get(name) for name in old} == old


def contents(written):
    """The turns or tokens of every row, in whichever file."""
    rows = (row for rows in written.values() for row in rows if isinstance(row, dict))
    return sorted(json.dumps([row.get(x) for x in ("id", "messages", "labels")]) for row in rows)


def assert_only_new_requests_are_bought(command, stored, server):
    status, errors = command.run(server, command.more)
    assert status == 0, errors
    paid = journalled(stored / command.out)
    sent = [(body["model"], body["messages"]) for body in server.requests]
    again = [request for request in sent if request in paid]
    assert len(sent) > len(again) and (command.redraws or not again)
    probes = len(again) if command.rechecks else 0  # which are not journalled
    assert len(journalled(command.out)) == len(paid) + len(sent) - probes
    if command.more.startswith(("--n ", "--max-total-tokens ")):
        old, new = (as_written(root / command.out)["data.jsonl"] for root in (stored, Path()))
        if command.name == "eval":  # its answers get today's verdicts
            old, new = ([(row["id"], row["messages"]) for row in rows] for rows in (old, new))
        assert len(new) > len(old) and new[: len(old)] == old


@commands()
@pytest.mark.slow
def test_it_opens_as_the_release_opened_it(command, stored):
    old = json.loads((stored / "opened" / f"{command.name}.json").read_bytes())
    old = {name: value for name, value in old.items() if value is not None}
    assert {name: as_opened(command.out)[name] for name in old} == old
    for record in old.get("records", ()):
        EXTRA.validate_json(record["meta"]["extra"], strict=True)
    manifest = json.loads((command.out / "manifest.json").read_bytes())
    changed = broken_promises(manifest, synth.Run(command.out).manifest.model_dump())
    assert [line for line in changed if not line.startswith(MIGRATED)] == []
    status, errors = run_synth("report", str(command.out))
    assert status == 0, errors
    assert command.name in (command.out / "report.html").read_text(encoding="utf-8")


@commands(lambda command: not command.stopped and command.name != "chats-to-training")
def test_a_rerun_sends_nothing_and_changes_no_record(command, stored, server):
    assert_rerun_is_free(command, stored, server)


@commands(lambda command: command.name == "chats-to-training")
def test_a_recipe_that_asks_no_model_gets_todays_steps(command, stored, server):
    assert command.run(server)[0] == 0
    redone = as_written(command.out)
    shutil.rmtree(command.out)
    assert command.run(server)[0] == 0
    assert redone == as_written(command.out) != as_written(stored / command.out)


@commands(lambda command: command.stopped)
@pytest.mark.slow
def test_a_training_goes_on_from_its_checkpoint(command, stored, server):
    states = [json.loads(x.read_bytes()) for x in command.out.rglob("trainer_state.json")]
    step = max(state["global_step"] for state in states)
    status, errors = command.run(server)
    assert status == 0, errors
    assert synth.Run(command.out).manifest.stats["resumed_at"] == step > 0


@commands(lambda command: command.asks_model and not (command.rechecks or asks_otherwise(command)))
@pytest.mark.slow
def test_the_journal_rebuilds_deleted_records(command, stored, server):
    for file in list(command.out.rglob("data.jsonl")):
        file.unlink()
    assert_rerun_is_free(command, stored, server)


@commands(goes_on_unasked)
@pytest.mark.slow
def test_going_on_buys_only_what_the_journal_lacks(command, stored, server):
    assert_only_new_requests_are_bought(command, stored, server)


@commands(asks_otherwise)
@pytest.mark.slow
def test_deleted_records_are_not_bought_again_unasked(command, stored, server):
    for file in list(command.out.rglob("data.jsonl")):
        file.unlink()
    status, errors = command.run(server)
    assert (status, "--update" in errors, server.requests) == (2, True, [])


@commands(lambda command: command.more and not goes_on_unasked(command))
@pytest.mark.slow
def test_going_on_with_other_requests_needs_update_and_keeps_the_replies(command, stored, server):
    status, errors = command.run(server, command.more)
    assert (status, "--update" in errors, server.requests) == (2, True, [])
    assert as_written(command.out) == as_written(stored / command.out)
    status, errors = command.run(server, f"{command.more} --update")
    assert status == 0, errors
    assert synth.Run(command.out).kept > synth.Run(stored / command.out).kept
    paid = journalled(stored / command.out)
    assert journalled(command.out)[: len(paid)] == paid


@commands(lambda command: command.plugin)
@pytest.mark.slow
def test_a_plugin_gives_the_same_records_in_a_new_folder(command, stored, server):
    shutil.rmtree(command.out)
    status, errors = command.run(server)
    assert status == 0, errors
    old, new = as_written(stored / command.out), as_written(command.out)
    assert new["data.jsonl"] == old["data.jsonl"]


@commands(lambda command: command.reviewed)
@pytest.mark.slow
def test_decisions_outlive_a_rerun_and_can_be_changed(command, stored, server):
    decided = json.loads((stored / "opened" / f"{command.name}.json").read_bytes())["records"]
    assert decided != as_written(command.out)["data.jsonl"]
    assert_rerun_is_free(command, stored, server)
    with reviewing(command.out) as call:
        card = call("records")["cards"][0]
        call("decide", {"id": card["id"], "place": card["place"], "verdict": "reject"})
        assert as_opened(command.out)["records"] == decided[1:]
        call("undo", {})
    assert as_opened(command.out)["records"] == decided


@pytest.fixture(scope="module")
def reworded_prompts(tmp_path_factory):
    folder = shutil.copytree(prompts.PROMPTS, tmp_path_factory.mktemp("reworded") / "prompts")
    for template in folder.rglob("*.jinja"):
        template.write_text(f"{template.read_text('utf-8')}\n{ADDED}\n", "utf-8")
    return folder


@pytest.fixture
def reworded(reworded_prompts, monkeypatch):
    """As after an upgrade that improves every shipped prompt."""
    monkeypatch.setattr(prompts, "PROMPTS", reworded_prompts)


@commands(lambda command: command.name == "respond")
def test_a_new_folder_gets_the_reworded_prompts(command, stored, server, reworded):
    shutil.rmtree(command.out)
    assert command.run(server)[0] == 0
    assert server.requests and all(ADDED in json.dumps(body) for body in server.requests)


@commands(lambda command: command.asks_model and keeps_prompts(command))
@pytest.mark.slow
def test_reworded_prompts_cost_nothing_that_was_paid_for(command, stored, server, reworded):
    assert_rerun_is_free(command, stored, server)
    if goes_on_unasked(command):
        assert_only_new_requests_are_bought(command, stored, server)
        assert ADDED not in json.dumps(server.requests)


@commands(lambda command: command.asks_model and not (keeps_prompts(command) or command.status))
@pytest.mark.slow
def test_a_folder_without_its_prompts_is_left_or_refused(command, stored, server, reworded):
    status, errors = command.run(server)
    assert not server.requests
    assert status == 0 or (status == 2 and "--update" in errors), errors
    old, new = as_written(stored / command.out), as_written(command.out)
    assert (
        command.name in REMADE or contents(new) == contents(old) or (command.reread and not status)
    )
