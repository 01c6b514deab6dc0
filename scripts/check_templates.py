"""Checks the loss mask on every chat template that trl ships, on real chats.

    SYNTH_TEST_DATA=... python scripts/check_templates.py [--only REGEX] [--rows N] [--details]

The tokenizer is SmolLM2's, with each template's markers added as special tokens. A row is judged
only by `apply_chat_template`, by plain text search, and by TRL's {% generation %} tags.
"""

import argparse
import copy
import os
import re
import sys
from collections import Counter, defaultdict
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

from synth.core.errors import SynthError
from synth.core.records import Example, Message, Reject
from synth.io.examples.example_reader import read_examples
from synth.io.tokenizers import load_tokenizer
from synth.training.encoding.formats import chat_format
from synth.training.encoding.samples import IGNORED

TEMPLATES = Path(find_spec("trl").origin).parent / "chat_templates"
SET_ASIDE = "cohere|inkling|laguna|muse|nemotron|olmo3"  # not looked at until the method was fixed
MARKER = r"<[^<>\s'\"{}()=,+~\\]+>|\[/?[A-Z_]{3,}\]"
THOUGHT = "Let me weigh the question first."
HEADER = rf"(?i)\s*({MARKER})?(assistant|model|chatbot)\b[:\n<]"
# The template cannot show such a chat, which is no failure of the mask.
UNSUPPORTED = ("template_error", "template_drops_text")


def real_chats(folder, rows):
    """A few chats of each kind. Every text is numbered, so that a search finds it only once."""

    def take(name, wanted=lambda example: True):
        found = (one for one in read_examples(folder / name) if isinstance(one, Example))
        found = [one for one in found if one.messages[-1].role == "assistant" and wanted(one)]
        return sorted(found, key=lambda one: len(str(one.content())))[len(found) // 4 :][:rows]

    def edited(examples, edit):
        examples = copy.deepcopy(examples)
        for example in examples:
            for message in example.messages:
                edit(message)
        return examples

    def calls(example):
        return any(message.tool_calls for message in example.messages)

    def answering(**fields):
        def edit(message):
            if message.role == "assistant":
                vars(message).update({k: v.format(message.content) for k, v in fields.items()})

        return edit

    plain = take("alpaca_en_demo.json") + take("alpaca_zh_demo.json")
    turns = take("sharegpt_en.json", lambda one: len(one.messages) > 2)
    tools = take("glaive_toolcall_en_demo.json", calls)
    system = Message(role="system", content="Answer with care.")
    kinds = {
        "plain": plain,
        "turns": turns + take("sharegpt_zh_medical.jsonl", lambda one: len(one.messages) > 2),
        "system": [Example(messages=[system, *one.messages]) for one in turns],
        "whitespace": edited(turns, lambda m: setattr(m, "content", f"\n {m.content} \n\n")),
        "reasoning": edited(turns, answering(reasoning_content=THOUGHT)),
        "inline reasoning": edited(
            turns, answering(content=f"<think>\n{THOUGHT}\n</think>\n\n{{}}")
        ),
        "tools": tools,
        "tools, reasoning": take("reason_tool_use_demo_50.jsonl", calls),
        "text beside a call": edited(tools, answering(content="{} One moment.")),
        "ends on a call": [
            one.model_copy(update={"messages": one.messages[: i + 1]})
            for one in tools
            for i in [next(i for i, message in enumerate(one.messages) if message.tool_calls)]
        ],
    }
    kinds = {kind: [copy.deepcopy(one) for one in examples] for kind, examples in kinds.items()}
    for example in (example for examples in kinds.values() for example in examples):
        for i, message in enumerate(example.messages):
            if body := message.content.rstrip():
                message.content = f"{body} §{i}§{message.content[len(body) :]}"
    return kinds


def proxy(base, source):
    tokenizer = copy.deepcopy(base)
    tokenizer.add_special_tokens({"bos_token": "<BOS>", "eos_token": "<EOS>"})
    markers = set(re.findall(MARKER, source))
    tokenizer.chat_template = source
    try:  # some markers are put together by the template
        chat = [{"role": role, "content": "x"} for role in ("user", "assistant", "user")]
        markers |= set(re.findall(MARKER, tokenizer.apply_chat_template(chat, tokenize=False)))
    except Exception:
        pass
    tokenizer.add_tokens(sorted(markers), special_tokens=True)
    return tokenizer


def runs_of(mask):
    runs, start = [], 0
    for trained, run in groupby(mask):
        end = start + len(list(run))
        runs += [(start, end)] * bool(trained)
        start = end
    return runs


def judge(tokenizer, chat_format, example, sample):
    """What is wrong with a sample ("" if nothing), and how it differs from TRL's mask."""
    dialect = chat_format._plain.template.dialect  # typed parts, or arguments as JSON text
    chat = dialect.spell([message.to_row() for message in example.messages])
    decode = tokenizer.backend_tokenizer.decode
    ids, runs = list(sample.ids), runs_of(label != IGNORED for label in sample.labels)

    def text(start, end):
        return decode(ids[start:end], skip_special_tokens=False)

    def reference(chat, **options):
        return tokenizer.apply_chat_template(chat, tools=example.tools or None, **options)

    tagged = bool(re.search(r"{%-?\s*generation", tokenizer.chat_template))
    theirs = reference(chat, return_assistant_tokens_mask=tagged)
    comparable = "control_text" not in sample.remarks
    if comparable and theirs["input_ids"] != ids[: len(ids) - ("stop_added" in sample.remarks)]:
        return "the ids differ from apply_chat_template's", []
    whole, trained = text(0, None), "\0".join(text(*run) for run in runs)
    for i, message in enumerate(example.messages):
        if message.role != "assistant" and f"§{i}§" in trained:
            return f"a {message.role} turn is trained", []
        answer = message.content.rpartition("</think>")[2].strip()
        parts = [answer, f"§{i}§"] * (f"§{i}§" in whole) + [message.reasoning_content.strip()]
        for part in filter(whole.__contains__, parts) if message.role == "assistant" else ():
            if part not in trained:
                return "part of an answer is not trained", []
        if any(call["function"]["name"] not in trained for call in message.tool_calls):
            return "a tool call is not trained", []
    if any(ids[end - 1] not in tokenizer.added_tokens_decoder for _, end in runs):
        return "a turn does not end on a control token", []
    prompt = reference(chat[:-1], add_generation_prompt=True, tokenize=False)
    start = runs[-1][0]
    if whole.startswith(prompt) and text(0, start).rstrip() != prompt.rstrip():
        # An answer's own <think> is trained even where the prompt would supply one.
        own = prompt.removeprefix(text(0, start)).strip() == "<think>" in chat[-1]["content"]
        if not (own or re.fullmatch(HEADER, text(0, start).removeprefix(prompt))):
            return "the last answer does not start where its prompt ends", []
    for start, end in runs:
        if re.match(HEADER, text(start, end)):
            return "a header is trained", []
    if not (tagged and comparable):
        return "", []
    ours = [label != IGNORED for label in sample.labels]
    thoughts = [THOUGHT, *filter(None, (m.reasoning_content.strip() for m in example.messages))]
    differences, mask = ["compared"], theirs["assistant_masks"] + [0]
    for who, only in (("TRL", (True, False)), ("we", (False, True))):
        for start, end in runs_of(pair == only for pair in zip(mask, ours, strict=False)):
            both = [i in range(len(ours)) and ours[i] and mask[i] for i in (start - 1, end)]
            where = {(1, 0): "after", (0, 1): "before"}.get(tuple(map(int, both)), "apart from")
            part = text(start, end)
            differences.append(
                (who, where, "(reasoning)" if any(r in part for r in thoughts) else part)
            )
    return "", differences


def check(base, path, kinds):
    """Outcomes by kind of chat, and the differences from TRL."""
    tokenizer = proxy(base, path.read_text(encoding="utf-8"))
    try:
        chosen = chat_format(tokenizer, None, {}, "assistant")
    except SynthError as error:
        return {("all", "refused", str(error))}, set(), []
    outcomes, differences = set(), set()
    for kind, examples in kinds.items():
        for example, sample in zip(examples, chosen.encode(examples), strict=True):
            if isinstance(sample, Reject):
                verdict = "unsupported" if sample.reason in UNSUPPORTED else "refused"
                outcomes.add((kind, verdict, f"{sample.reason}: {sample}"))
                continue
            problem, found = judge(tokenizer, chosen, example, sample)
            outcomes.add((kind, "wrong" if problem else "right", problem))
            differences.update(found)
    return outcomes, differences, tokenizer.convert_ids_to_tokens(chosen.stop_ids)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the start of template names")
    parser.add_argument("--rows", type=int, default=3, help="chats of each kind")
    parser.add_argument("--details", action="store_true", help="list unsupported chats and stops")
    args = parser.parse_args()
    kinds = real_chats(Path(os.environ["SYNTH_TEST_DATA"], "chats"), args.rows)
    base = load_tokenizer("HuggingFaceTB/SmolLM2-135M")
    verdicts, differing, details = defaultdict(Counter), defaultdict(list), defaultdict(list)
    for path in sorted(p for p in TEMPLATES.glob("*.jinja") if re.match(args.only, p.stem)):
        outcomes, differences, stops = check(base, path, kinds)
        seen = {verdict for _, verdict, _ in outcomes}
        verdict = next((v for v in ("wrong", "refused", "right") if v in seen), "refused")
        verdicts["set aside" if re.match(SET_ASIDE, path.stem) else "built on"][verdict] += 1
        for kind, verdict, why in sorted(outcomes):
            if verdict in ("wrong", "refused"):
                print(f"{path.stem}, {kind}: {verdict}: {why}")
            elif verdict == "unsupported":
                details[re.sub(r"\d+", "N", why)[:110]].append(path.stem)
        details[f"stops {stops}"].append(path.stem)
        for difference in differences:
            differing[difference].append(path.stem)
    for what, names in sorted(details.items()) if args.details else ():
        print(f"{what}: {len(set(names))} ({', '.join(list(dict.fromkeys(names))[:4])})")
    print(f"Compared with TRL's tags: {len(differing.pop('compared', []))} templates")
    for (who, where, text), names in sorted(differing.items()):
        print(f"  only {who}, {where} the shared part: {text[:70]!r}: {len(names)} ({names[0]})")
    for group, counts in verdicts.items():
        print(f"{group}: {counts.total()} templates, {dict(counts)}")
    return any(counts["wrong"] for counts in verdicts.values())


if __name__ == "__main__":
    sys.exit(main())
