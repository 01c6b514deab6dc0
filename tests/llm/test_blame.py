"""Whose fault a server's complaint is, found from what it does and not from what it says."""

import asyncio
import itertools
import json

import pytest
from aiohttp import web
from mock_server import completion, last, refusal
from scripted_model import echo

import synth
from synth.llm.backends.probing import PROBE_TEXT

pytestmark = pytest.mark.usefixtures("no_waits")


def only_row(number, fault):
    return lambda body: fault() if last(body) == f"Question {number}?" else echo(body)


@pytest.mark.parametrize(
    "fault",
    [
        lambda: refusal(400, "账户余额不足，请充值。"),
        lambda: refusal(400, "This account is suspended for a safety review."),
        lambda: refusal(403, "Access is closed until the bill is paid."),
        lambda: refusal(422, "The plan's context length allowance is used up."),
        lambda: refusal(429, "No quota is left.", "insufficient_quota"),
        lambda: refusal(429, "余额不足", "1113"),
        lambda: refusal(500, "The worker is gone."),
        lambda: {"error": {"code": 402, "message": "Add credits."}},
        lambda: completion("Please add credits.") | {"error": {"message": "Add credits."}},
        lambda: completion("", tokens=(0, 0)) | {"base_resp": {"status_msg": "余额不足"}},
    ],
)
def test_an_account_that_runs_out_is_held_against_no_row(serve, answer_rows, fault):
    count = itertools.count()
    server = serve(lambda body: fault() if next(count) >= 5 else echo(body))
    status, _, run = answer_rows("--base-url", server.url, "--concurrency", 4)
    assert (status, run.kept, run.rejected) == (3, 5, 0)
    server.script = echo
    status, _, run = answer_rows("--base-url", server.url)
    assert (status, run.kept, run.manifest.usage.sent) == (0, 20, 15)


@pytest.mark.parametrize("status", [400, 402, 403, 429])
def test_an_account_that_pays_only_for_a_tiny_request(serve, cli, tmp_path, status):
    def script(body):
        if len(server.requests) > 5 and len(last(body)) > 100 and is_low:
            return refusal(status, "预扣费额度失败")
        return completion("Yes.", tokens=(len(last(body)) // 4, 2))

    server, is_low = serve(script), True
    (seeds := tmp_path / "s.txt").write_text("".join(f"{'Why? ' * 99}{n}\n" for n in range(20)))
    words = ["generate", "respond", "--seeds", seeds, "--out", tmp_path / "run", "--concurrency", 1]
    ended, _, said = cli(*words, "--base-url", server.url)
    assert (ended, "credit" in said, synth.Run(tmp_path / "run").rejected) == (3, True, 0)
    is_low, server.requests = False, []
    assert cli(*words, "--base-url", server.url)[0] == 0
    assert (synth.Run(tmp_path / "run").kept, len(server.requests)) == (20, 15)


@pytest.mark.parametrize("field", [None, "", {}, {"code": 0, "message": "success"}])
def test_an_error_field_that_reports_none(serve, answer_rows, field):
    server = serve(lambda body: completion(echo(body)) | {"error": field})
    assert answer_rows("--base-url", server.url)[2].kept == 20


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda: refusal(400, "这条请求不予处理。"), "request_failed"),
        (lambda: refusal(403, "Not this one."), "request_failed"),
        (lambda: refusal(400, "输入超长"), "prompt_too_long"),
        (lambda: refusal(429, "Beyond what one minute allows."), "request_failed"),
        (lambda: refusal(429, "The request is too large for a minute."), "prompt_too_long"),
        (lambda: {"error": {"code": 400, "message": "Over the context size."}}, "prompt_too_long"),
        (lambda: web.json_response([{"error": {"message": "No."}}], status=400), "request_failed"),
        (lambda: {"choices": [{"finish_reason": "content_filter: OTHER"}]}, "refused"),
        (lambda: {"choices": [], "usage": {"prompt_tokens": 9}}, "request_failed"),
        (lambda: completion("", tokens=(0, 0)), "request_failed"),
        (lambda: completion("It starts.", "sensitive"), "refused"),
        (lambda: completion("It starts.", "vetoed"), "request_failed"),
    ],
)
def test_a_rows_own_fault_is_journalled_until_asked_again(serve, answer_rows, fault, reason):
    server = serve(only_row(6, fault))
    status, said, run = answer_rows("--base-url", server.url)
    assert (status, run.kept, run.manifest.counts.reasons) == (0, 19, {reason: 1})
    assert "--retry-failed" in said
    server.script, server.requests = echo, []
    assert answer_rows("--base-url", server.url)[2].kept == 19
    assert not server.requests
    usage = answer_rows("--base-url", server.url, "--retry-failed")[2].manifest.usage
    replayed = answer_rows("--base-url", server.url)[2]
    assert (replayed.kept, len(server.requests)) == (20, 1)
    assert replayed.manifest.usage == usage.model_copy(
        update={"sent": 0, "seconds": replayed.manifest.usage.seconds}
    )


@pytest.mark.parametrize("status", [400, 403, 429, 503])
def test_a_moments_fault_costs_no_row(serve, answer_rows, status):
    count = itertools.count()
    fault = refusal(status, "The quota is used up.", "insufficient_quota")
    server = serve(lambda body: fault if next(count) == 4 else echo(body))
    assert answer_rows("--base-url", server.url)[2].kept == 20


def test_a_throttle_that_names_its_time_is_never_the_rows_fault(serve, answer_rows):
    server = serve(only_row(6, lambda: refusal(429, "Too large.", **{"Retry-After": "0"})))
    for _ in range(3):
        status, _, run = answer_rows("--base-url", server.url)
        assert (status, run.kept, run.manifest.counts.reasons) == (3, 19, {"no_reply": 1})


@pytest.mark.parametrize("rows", [20, pytest.param(5000, marks=pytest.mark.slow)])
def test_a_row_that_always_fails_holds_up_no_other(serve, answer_rows, rows):
    server = serve(only_row(5, lambda: refusal(500, "Internal error")))
    status, _, run = answer_rows("--base-url", server.url, rows=rows)
    assert (status, run.kept, run.manifest.counts.reasons) == (3, rows - 1, {"no_reply": 1})
    status, _, run = answer_rows("--base-url", server.url, rows=rows)
    assert (status, run.kept, run.manifest.counts.reasons) == (0, rows - 1, {"request_failed": 1})


def test_a_server_that_answers_only_tiny_requests_blames_no_row(serve, answer_rows):
    server = serve(lambda b: "OK" if last(b) == PROBE_TEXT else refusal(500, "Out of memory"))
    for _ in range(2):
        status, said, _ = answer_rows("--base-url", server.url, "--retries", 1, rows=500)
        assert (status, "Out of memory" in said) == (3, True)
    server.script = echo
    assert answer_rows("--base-url", server.url, rows=500)[2].kept == 500


@pytest.mark.parametrize("ending", [None, "network_error", "paused"])
def test_only_a_known_ending_gives_an_answer(serve, answer_rows, ending):
    server = serve(lambda body: completion("It starts and", ending))
    status, said, run = answer_rows("--base-url", server.url)
    assert (status > 0, run.kept, run.rejected) == (True, 0, 0)
    assert str(ending or "null") in said


@pytest.mark.parametrize(
    ("refuses", "options", "says"),
    [
        (lambda limit: limit > 2000, ["--max-tokens", 3000], "Lower --max-tokens"),
        (lambda limit: limit < 64, ["--max-tokens", 20], "--thinking-tokens 4000"),
    ],
)
def test_a_refused_reply_limit_is_named(serve, answer_rows, refuses, options, says):
    # It ignores max_completion_tokens, so sending that would hide the fault and lift the limit.
    server = serve(
        lambda b: refusal(400, "参数太长") if refuses(b.get("max_tokens", 99)) else echo(b)
    )
    status, said, _ = answer_rows("--base-url", server.url, *options)
    assert (status, says in said) == (2, True)
    assert answer_rows("--base-url", server.url)[2].kept == 20


def test_a_last_attempt_that_was_under_way_when_requests_adapted_is_repeated(serve, cli, tmp_path):
    async def script(body):
        if "logprobs" not in body:
            return completion("5")
        await asyncio.sleep(2.5 * ("It is 1." in last(body)))
        return refusal(500, "不支持")

    rows = [{"instruction": f"Name the number {n}.", "output": f"It is {n}."} for n in range(2)]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    words = ["--judge", "--retries", 0, "--base-url", serve(script).url, tmp_path / "in.json"]
    status, said, _ = cli("filter", *words, "--out", tmp_path / "run")
    assert (status, "kept 2" in said) == (0, True)


@pytest.mark.parametrize(
    ("status", "refuses", "says", "score"),
    [
        (403, lambda body: "logprobs" in body, "no log-probabilities", 5),
        (500, lambda body: "logprobs" in body, "no log-probabilities", 5),
        (400, lambda body: body.get("top_logprobs", 0) > 5, "of 5 tokens", 4.5),
        (400, lambda body: body.keys() & {"max_tokens", "temperature"}, "at its own", 4.5),
    ],
)
def test_a_request_adapts_and_the_summary_says_so(
    serve, cli, tmp_path, status, refuses, says, score
):
    def script(body):
        if refuses(body):
            return refusal(status, "不支持")
        return completion("5", first_token={"5": 0.5, "4": 0.5} if "logprobs" in body else None)

    rows = [{"instruction": f"Name the number {n}.", "output": f"It is {n}."} for n in range(5)]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    words = ["--judge", "--base-url", serve(script).url, tmp_path / "in.json"]
    for _ in range(2):
        status, said, _ = cli("filter", *words, "--out", tmp_path / "run")
        assert (status, "kept 5" in said, says in said) == (0, True, True)
    row = json.loads((tmp_path / "run/data.jsonl").read_text().splitlines()[0])
    assert json.loads(row["meta"]["extra"])["score"] == score


def test_the_users_own_temperature_is_not_dropped(serve, answer_rows):
    server = serve(lambda body: refusal(400, "Only 1") if "temperature" in body else echo(body))
    status, said, _ = answer_rows("--base-url", server.url, "--temperature", 0.3)
    assert (status, "Only 1" in said) == (2, True)


@pytest.mark.parametrize(
    "text", ["The river bends and then runs on. ", "河水转了一个弯，又向前流去。"]
)
@pytest.mark.parametrize(("share", "reasons"), [(1, {}), (0.4, {"prompt_too_long": 1})])
def test_a_prompt_that_the_server_cut_is_rejected(serve, cli, tmp_path, text, share, reasons):
    (tmp_path / "in.jsonl").write_text(json.dumps({"instruction": text * 600}))
    server = serve(lambda body: completion("Yes.", tokens=(int(8 * 600 * share), 2)))
    out = tmp_path / "run"
    cli(
        "generate",
        "respond",
        "--seeds",
        tmp_path / "in.jsonl",
        "--out",
        out,
        "--base-url",
        server.url,
    )
    assert json.loads((out / "manifest.json").read_text())["counts"]["reasons"] == reasons
