"""What a plug-in may rely on: its own replies, its state, the order of turns, and the guard."""

import asyncio
import itertools
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mock_server import last
from scripted_model import echo, slowly

import synth
from synth import Example, Reject, SynthError
from synth.io.runs import folder, manifest
from synth.llm import prompts
from synth.llm.runner.event_loop import WatchedLoop, block_on
from synth.llm.runner.ordering import WaitingLine


async def answer(self, item, work):
    work.keep(Example.of(item, await work.ask("ask", x=item + getattr(self, "tone", ""))))


@pytest.mark.parametrize("first_temperature", [0, 0.7])
def test_items_that_send_the_same_sampled_prompt_get_their_own_replies(
    run_method, first_temperature
):
    async def make(self, item, work):
        await work.ask("ask", x=item, temperature=first_temperature)
        work.keep(Example.of(item, await work.ask("ask", x="anything")))

    counter, items = itertools.count(), ["a", "b", "anything", "c", "c"]
    run, _ = run_method(make, slowly(lambda body: f"reply {next(counter)}"), items)
    first = [row.answer for row in run.records()]
    assert len(set(first)) == 5
    run, server = run_method(make, None, items)
    assert ([row.answer for row in run.records()], server.requests) == (first, [])


def test_state_may_be_assigned_and_starts_fresh_in_each_run(run_method):
    def accept(self, example):
        repeats, self.last = getattr(self, "last", None) == example.prompt, example.prompt
        if repeats:
            raise Reject("same_again")

    for _ in range(2):
        run, _ = run_method(answer, echo, "aaba", members={"accept": accept})
        assert [row.prompt for row in run.records()] == list("aba")
    assert "last" not in run.manifest.settings


def test_branches_take_their_turns_in_order(run_method):
    order = []

    async def branch(name, work):
        await work.ask("ask", x=name)
        if name.endswith("1"):
            raise Reject("takes_no_turn")
        async with work.turn():
            order.append(name)

    async def make(self, item, work):
        await work.each(branch, [f"{item}{n}" for n in range(4)])

    run_method(make, slowly(echo), "abcde")
    assert order == [f"{item}{n}" for item in "abcde" for n in (0, 2, 3)]


def test_a_second_turn_is_explained(run_method):
    async def make(self, item, work):
        for _ in range(2):
            async with work.turn():
                pass

    with pytest.raises(SynthError, match="once"):
        run_method(make, None)


@given(st.recursive(st.booleans(), lambda inner: st.lists(inner, max_size=3)), st.randoms())
def test_nested_lines_let_tasks_through_in_reading_order(tree, rng):
    passed = []

    async def visit(node, place, path):
        for _ in range(rng.randrange(6)):
            await asyncio.sleep(0)
        if isinstance(node, list):
            line = WaitingLine(place)
            await asyncio.gather(*[visit(x, line.join(), (*path, n)) for n, x in enumerate(node)])
        elif node:
            await place.wait()
            passed.append(path)
        place.leave()

    block_on(visit(tree, WaitingLine().join(), ()))
    assert passed == sorted(passed) and len(passed) == json.dumps(tree).count("true")


def test_the_loop_is_quiet_only_once_threads_and_tasks_are_done():
    done = []

    async def slow():
        await asyncio.to_thread(time.sleep, 0.05)
        for _ in range(100):
            await asyncio.sleep(0)
        done.append(True)

    async def watch():
        task = asyncio.create_task(slow())
        await WatchedLoop.running().quiet()
        await WatchedLoop.running().quiet()
        return list(done), task.done()

    assert block_on(watch()) == ([True], True)


def test_a_slow_step_buys_nothing_for_a_finished_run(run_method):
    async def make(self, item, work):
        await asyncio.sleep(0.1 if item == "a" else 0)
        await answer(self, item, work)

    run_method(make, echo, "a")
    members = {"expected_yield": lambda self: 0.1}
    run, server = run_method(make, None, "abcdef", members=members, n=1)
    assert (run.kept, server.requests) == (1, [])


@pytest.mark.parametrize("item", ["a text", 7])
def test_a_rejection_keeps_the_reply(run_method, item):
    async def make(self, item, work):
        await work.ask("ask", x=item)
        raise Reject("dull")

    run, _ = run_method(make, lambda body: "What it said.", [item])
    row = json.loads((run.path / "rejected.jsonl").read_text())
    assert row["reply"] == "What it said."
    assert row["record"] == ("What it said." if item == 7 else item)


@pytest.mark.parametrize("fault", [Reject("no_json"), ValueError("no_json")])
def test_a_dry_run_says_where_it_stopped(run_method, fault):
    async def make(self, item, work):
        await work.ask("first")
        raise fault

    preview, _ = run_method(make, None, prompts={"first": "1", "second": "2"}, dry_run=True)
    for words in ("stopped early", "'first'", "no_json", "Not reached: second"):
        assert words in str(preview)


def test_every_option_but_a_threshold_is_guarded(run_method):
    members = {"__annotations__": {"tone": str}, "tone": "dry"}
    run, _ = run_method(answer, echo, members=members)
    before = (run.path / "data.jsonl").read_bytes()
    with pytest.raises(SynthError, match=r"--tone.*--update"):
        run_method(answer, None, members=members, tone="warm")
    assert (run.path / "data.jsonl").read_bytes() == before
    run, _ = run_method(answer, echo, members=members, tone="warm", update=True)
    assert next(run.records()).answer.endswith("warm")
    free = members | {"threshold_options": ("tone",)}
    assert len(run_method(answer, echo, members=free, tone="cold")[1].requests) == 1


def test_a_folder_keeps_its_prompts(run_method, monkeypatch, tmp_path):
    async def make(self, item, work):
        step = "self-instruct/classify"
        work.keep(Example.of(item, await work.ask(step, task=item)))

    members = {"borrows": ("self-instruct",)}
    _, server = run_method(make, echo, "ab", members=members, n=1)
    old = last(server.requests[0])
    (template := tmp_path / "new/self-instruct/en/classify.jinja").parent.mkdir(parents=True)
    template.write_text("Reworded: {{ task }}")
    monkeypatch.setattr(prompts, "PROMPTS", tmp_path / "new")
    assert "Reworded" not in str(run_method(make, None, members=members, dry_run=True)[0])
    run, server = run_method(make, echo, "ab", members=members, update=True)
    assert [last(body) for body in server.requests] == [old.replace('"a"', '"b"')]
    assert "keeps the prompts" in str(run)
    _, server = run_method(make, echo, members=members, out="fresh")
    assert last(server.requests[0]) == "Reworded: a"


def test_a_run_that_another_release_finished_is_left_as_it_is(run_method, monkeypatch):
    async def reads_otherwise(self, item, work):
        await answer(self, item.upper(), work)

    run_method(answer, echo)
    for module in (folder, manifest):
        monkeypatch.setattr(module, "this_release", lambda: "the next")
    for _ in range(2):
        run, server = run_method(reads_otherwise, None)
        assert (next(run.records()).prompt, server.requests) == ("a", [])
        assert str(run).count("left as it is") == 1 and "(0 sent this time)" in str(run)
    assert next(run_method(reads_otherwise, echo, update=True)[0].records()).prompt == "A"


def test_a_plug_in_has_training_rounds(run_method):
    def run_rounds(self, loop):
        loop.training_set("student", loop.generate("first", self).records())
        loop.generate("second", self, loop.model("student"))

    members = {"plan_rounds": lambda self, rounds, judged: ["student"], "run_rounds": run_rounds}
    options = {"members": members, "train": True}
    with pytest.raises(synth.StoppedEarly, match="--tuned student=MODEL"):
        run_method(
            answer, lambda body: body["model"], rounds=synth.Rounds(elsewhere=True), **options
        )
    tuned = synth.Rounds(elsewhere=True, tuned={"student": "mine"})
    run, server = run_method(answer, lambda body: body["model"], rounds=tuned, **options)
    assert (next(run.records()).answer, len(server.requests)) == ("mine", 1)
    with pytest.raises(SynthError, match="no training rounds"):
        run_method(answer, None, train=True, out="other")
