"""Compares Synth's constraint checkers with IFEval's own, as lm-evaluation-harness ships them.

    pip install --no-deps lm-eval && pip install langdetect immutabledict nltk
    SYNTH_TEST_DATA=... python scripts/check_ifeval.py [--half 0|1]

NLTK needs its punkt_tab data. Each of IFEval's instructions is put to real answers, as they are and
reshaped at random so that every type has answers that pass and answers that fail.
"""

import argparse
import importlib
import importlib.util
import json
import os
import random
import sys
import types
from collections import Counter, defaultdict
from pathlib import Path

from synth.checks.rules.constraints import constraints_of

DATA = Path(os.environ["SYNTH_TEST_DATA"])
ANSWERS_EACH = 40
OTHER_LANGUAGES = {
    "de": "Der Zug fährt heute etwas später ab, weil es in der Nacht stark geschneit hat.",
    "ru": "Поезд сегодня отправится позже, потому что ночью шёл сильный снег.",
    "it": "Oggi il treno partirà più tardi, perché durante la notte ha nevicato molto.",
    "pt": "Hoje o comboio vai partir mais tarde, porque nevou muito durante a noite.",
    "hi": "आज रेलगाड़ी देर से चलेगी, क्योंकि रात में बहुत बर्फ़ गिरी थी।",
    "ko": "밤사이 눈이 많이 내려서 오늘은 기차가 늦게 출발합니다.",
    "vi": "Hôm nay tàu sẽ khởi hành muộn vì đêm qua tuyết rơi rất nhiều.",
    "ar": "سيتأخر القطار اليوم لأن الثلج تساقط بكثافة خلال الليل.",
    "fi": "Juna lähtee tänään myöhemmin, koska yöllä satoi paljon lunta.",
    "th": "วันนี้รถไฟจะออกช้าเพราะเมื่อคืนหิมะตกหนัก",
}


def oracle():
    """Without running the harness's own start-up, which imports far more."""
    (folder,) = importlib.util.find_spec("lm_eval").submodule_search_locations
    for name, path in (("lm_eval", folder), ("lm_eval.tasks", f"{folder}/tasks")):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [path]
    importlib.import_module("langdetect").DetectorFactory.seed = 0
    return importlib.import_module("lm_eval.tasks.ifeval.instructions_registry").INSTRUCTION_DICT


def reshaped(text, prompt, arguments, rng):
    """In the manner that some instruction asks for, or nearly so."""
    named = [x for value in arguments.values() for x in as_list(value) if isinstance(x, str)]
    counts = [value for value in arguments.values() if isinstance(value, int)] or [2]
    count, parts = max(1, min(12, counts[0] + rng.randint(-1, 1))), text.split(". ")
    parts, word = rng.choices(parts, k=count), rng.choice(named or ["My answer is yes."])
    ways = [
        lambda: text,
        lambda: rng.choice([text.upper(), text.lower(), text.replace(",", "")]),
        lambda: rng.choice(["\n***\n", "\n******\n", " *** "]).join(parts),
        lambda: "\n\n".join(f"{word.title()}, {part}" for part in parts),
        lambda: "\n".join(f"{rng.choice('*-')} {part}" for part in parts),
        lambda: " ".join(rng.choice(["*{}*", "**{}**", "[{}]"]).format(x[:20]) for x in parts),
        lambda: "\n".join(f"{word} {at}\n{part}" for at, part in enumerate(parts, 1)),
        lambda: rng.choice(["{}", "```json\n{}\n```", "So: {}"]).format(json.dumps({"a": text})),
        lambda: rng.choice(['"{}"', "<<Notes>>\n{}", "<Notes>\n{}"]).format(text),
        lambda: rng.choice([f"{word}\n{text}", f"{text} {' '.join(named)}", f"{prompt} {text}"]),
        lambda: f"{text}\n{word}",
        lambda: OTHER_LANGUAGES.get(word, text),
    ]
    return rng.choice(ways)()


def as_list(value):
    return value if isinstance(value, list) else [value]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--half", type=int, default=1, help="of the answers; 0 was tuned on")
    half, known, rng = parser.parse_args().half, oracle(), random.Random(0)
    chats = json.loads((DATA / "chats/alpaca_en_demo.json").read_bytes())
    answers = [row["output"] for row in chats[half::2]]
    tally = defaultdict(Counter)
    for row in map(json.loads, (DATA / "teaching/ifeval.jsonl").read_text().splitlines()):
        for constraint in constraints_of(row):
            name, arguments = constraint
            if not arguments.get("letter", "a").isalpha():
                continue  # IFEval puts a random letter in the place of "#"
            theirs = known[name](name)
            theirs.build_description(**arguments)
            for answer in rng.sample(answers, ANSWERS_EACH):
                text = reshaped(answer, row["prompt"], arguments, rng)
                verdict = bool(text.strip() and theirs.check_following(text))
                agrees = constraint.holds(text) == verdict
                tally[name].update(answers=1, passing=verdict, agreed=agrees)
                if not agrees:
                    print(name, arguments, verdict, repr(text[:400]), file=sys.stderr)
    tally["all"] = sum(tally.values(), Counter())
    print("| Type | Answers | Passing | Agreed |\n|---|---|---|---|")
    for name, counts in sorted(tally.items()):
        share = counts["agreed"] / counts["answers"]
        print(f"| {name} | {counts['answers']:,} | {counts['passing']:,} | {share:.2%} |")


if __name__ == "__main__":
    main()
