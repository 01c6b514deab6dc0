"""A served name may come to stand for other weights."""

import itertools
import math

import pytest
from mock_server import MockServer, completion, last, refusal

ROWS = [{"question": f"What is part {n}?", "answer": f"p{n}"} for n in range(100)]


def weights(known, sureness=None):
    """A model that knows these parts. With `sureness`, it gives probabilities when asked."""

    def reply(body):
        n = int(last(body).split()[-1].rstrip("?"))
        likely = sureness and body.get("logprobs") and {"p": sureness, "No": 1 - sureness}
        return completion(f"p{n}" if n in known else "No idea", first_token=likely)

    return reply


def scored(run):
    return run.stats["scores"]["mock"]["contains"]


@pytest.mark.parametrize(
    ("old", "new", "after"),
    [
        (weights(range(80)), weights(()), 0),
        (weights(range(80)), weights(range(92)), 0.92),
        (weights(range(80), 0.7), weights(range(81), 0.95), 0.81),
    ],
    ids=["all answers", "some wrong answers", "one answer and the probabilities"],
)
def test_new_weights_are_found_and_each_set_is_paid_for_once(score, serve, old, new, after):
    server = serve(old)
    assert (scored(score(ROWS, server)), len(server.requests)) == (0.8, 100)
    server.script = new
    assert "other weights" in score(ROWS, server, status=2)
    run = score(ROWS, server, "--update")
    assert (scored(run), run.manifest.usage.sent) == (after, 100)
    run = score(ROWS, server)
    assert (scored(run), run.manifest.usage.sent) == (after, 0)


def test_earlier_weights_that_come_back_cost_only_probes(score, serve):
    server = serve(None)
    for known, sureness, sent in [(80, 0.7, 100), (90, 0.95, 100), (80, 0.7, 0)]:
        server.script = weights(range(known), sureness)
        run = score(ROWS, server, "--update")
        assert (scored(run), run.manifest.usage.sent) == (known / 100, sent)


@pytest.mark.parametrize(("sureness", "probes"), [(None, 8), (0.7, 4)])
def test_the_same_weights_cost_a_few_probes_which_are_counted(score, serve, sureness, probes):
    server = serve(weights(range(80), sureness))
    score(ROWS, server)
    usage = score(ROWS, server).manifest.usage
    assert (usage.sent, usage.lost_tokens, len(server.requests)) == (0, 15 * probes, 100 + probes)


def test_a_server_that_never_repeats_itself_is_not_taken_for_new_weights(score, serve):
    count = itertools.count()

    def reply(body):
        sure = math.exp(-1 - (n := next(count)) % 3)
        return completion(f"Try {n}.", first_token={"Try": sure} if body.get("logprobs") else None)

    server = serve(reply)
    score(ROWS, server)
    assert score(ROWS, server).manifest.usage.sent == 0 and len(server.requests) < 120


def test_a_new_judge_is_found_and_the_answers_are_kept(score, serve):
    verdict = "Yes"
    server = serve(lambda body: verdict if body["model"] == "judge" else "It is.")
    flags = ("--model", "mock", "--judge-model", "judge", "--metric", "judge")
    assert score(ROWS[:10], server, *flags).stats["scores"]["mock"]["judge"] == 1
    verdict = "No"
    run = score(ROWS[:10], server, *flags, "--update")
    assert (run.stats["scores"]["mock"]["judge"], run.manifest.usage.sent) == (0, 10)


def test_a_server_that_refuses_probabilities_is_scored_and_probed(score, serve):
    model = weights(range(8))
    server = serve(lambda body: refusal(400, "No.") if "logprobs" in body else model(body))
    run = score(ROWS[:10], server)
    assert scored(run) == 0.8 and "log-probabilities" not in run.printed
    model = weights(())
    assert scored(score(ROWS[:10], server, "--update")) == 0


def test_a_spent_budget_buys_no_probe_and_the_scores_say_so(score, serve):
    server = serve(weights(range(8)))
    score(ROWS[:10], server)
    run = score(ROWS[:10], server, "--max-total-tokens", 150)
    assert (scored(run), len(server.requests)) == (0.8, 10)
    assert "not checked for new weights" in run.stats["cautions"][-1]


def test_answers_are_rescored_once_the_server_has_stopped(score):
    server = MockServer(weights(range(8)))
    try:
        score(ROWS[:10], server, "--model", "mock")
    finally:
        server.close()
    run = score(ROWS[:10], server, "--model", "mock", "--metric", "exact")
    assert run.stats["scores"]["mock"]["exact"] == 0.8 and "not checked" in run.printed
