"""The table commands on public benchmarks, beside baselines with no model and published figures.

SYNTH_TEST_DATA=... python scripts/bench/tables.py --out FOLDER [PART...] [--model NAME]

Run it again with the same --out to resume.
"""

import argparse
import csv
import json
import os
import random
import re
import resource
import time
from collections import Counter
from pathlib import Path
from unittest import mock

from rapidfuzz import fuzz, process, utils
from simulated import sentence

import synth
from synth.io.tables.sheet import plain
from synth.tables.blocking import RowIndex
from synth.tables.match import MatchRows

DATA = Path(os.environ.get("SYNTH_TEST_DATA", "")) / "tables"
# Jellyfish-13B and GPT-4, from arXiv 2312.01678.
PUBLISHED = {
    "Beer": "93.3 / 100",
    "Fodors-Zagats": "100 / 100",
    "Hospital": "92.2 / 90.7",
    "Restaurant": "94.2 / 97.7, on another sample",
}


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def write(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def findings(run):
    """Every answer, on either side of the threshold."""
    kept = map(json.loads, (run.path / "data.jsonl").read_text().splitlines())
    low = (json.loads(x.record) for x in run.rejections() if x.reason == "below_threshold")
    return [*kept, *low]


def f1(said, true):
    hits = len(said & true)
    precision, recall = hits / max(len(said), 1), hits / len(true)
    return f"P {precision:.1%} R {recall:.1%} F1 {2 * hits / (len(said) + len(true)):.1%}"


def ditto(name):
    """A header, each side's distinct rows, and the labels of pairs of their positions."""
    sides, labels = [{}, {}], {}
    for line in (DATA / f"{name}.test.txt").read_text(encoding="utf-8").splitlines():
        *records, label = line.split("\t")
        pair = []
        for side, record in zip(sides, records, strict=True):
            cells = dict(re.findall(r"COL (\S+) VAL (.*?)\s*(?=COL |$)", record))
            cells.pop("class", None)  # Fodors-Zagats' entity number, which gives the answer away
            row = tuple(cell.strip("`' ") for cell in cells.values())
            pair.append(side.setdefault(row, len(side)))
        labels[tuple(pair)] = int(label)
    return list(cells), *map(list, sides), labels


def matching(name, out, model):
    header, left, right, labels = ditto(name)
    files = [write(out / f"{name}-{n}.csv", [header, *x]) for n, x in enumerate([left, right])]
    listed = sorted([a + 2, b + 2, label] for (a, b), label in labels.items())
    pairs = write(out / f"{name}-pairs.csv", [["left", "right", "label"], *listed])
    run = synth.table_match(*files, pairs=pairs, labels=pairs, out=out / name, model=model)
    true = {pair for pair in labels if labels[pair]}
    by_model = {(x["left_line"] - 2, x["right_line"] - 2): x["confidence"] for x in findings(run)}
    by_text = {(a, b): similarity(" ".join(left[a]), " ".join(right[b])) / 100 for a, b in labels}
    print(f"{name}: {len(labels)} pairs, {len(true)} true. Published F1: {PUBLISHED[name]}")
    print(f"  {calls(run)}")
    # Synth's constants were set on the other half.
    for part, among in (("all", set(labels)), ("unseen half", set(sorted(labels)[1::2]))):
        for title, scores, least in [("Synth", by_model, 0.5), ("token-set ratio", by_text, 0.8)]:
            said = {pair for pair in among if scores[pair] >= least}
            print(f"  {part}, {len(among)} pairs, {title} >= {least}: {f1(said, true & among)}")


def calls(run):
    questions = run.manifest.stats["questions"]
    return f"{run.manifest.usage.requests} calls for {sum(questions.values()):,} questions"


def similarity(first, second):
    return fuzz.token_set_ratio(first, second, processor=utils.default_process)


def hospital(out, model):
    """Every cell of the last 500 rows. Synth's constants were set on the first 500."""
    header, *table = read(DATA / "hospital.csv")
    listed = [row for row in read(DATA / "hospital_clean.csv")[1:] if int(row[0]) >= 500]
    clean = {(int(n), name): value for n, name, value in listed}
    dirty = {(n, name): row[at] for n, row in enumerate(table) for at, name in enumerate(header)}
    cells = {key for key in clean if dirty[key].strip()}
    wrong = {key for key in cells if dirty[key].split() != clean[key].split()}
    labels = write(out / "hospital-labels.csv", [["tid", "attribute", "correct_val"], *listed])
    run = synth.table_errors(
        DATA / "hospital.csv", labels=labels, only_labelled=True, out=out / "Hospital", model=model
    )
    said = {(x["line"] - 2, x["column"]) for x in findings(run) if x["confidence"] >= 0.5}
    counts = Counter((name, value) for (_, name), value in dirty.items())
    rare = {key for key in cells if counts[key[1], dirty[key]] == 1}
    print(f"Hospital: {len(wrong)} wrong cells. Published F1: {PUBLISHED['Hospital']}")
    print(f"  {calls(run)}\n  Synth: {f1(said, wrong)}\n  seen once: {f1(rare, wrong)}")


def restaurants(out, model, hidden=40):
    header, *table = read(DATA / "restaurant_city.csv")
    sample = set(random.Random(0).sample(range(len(table)), hidden))
    rows = [[*row[:-1], "" if n in sample else row[-1]] for n, row in enumerate(table)]
    source = write(out / "restaurants.csv", [header, *rows])
    labels = DATA / "restaurant_city.csv"
    run = synth.table_impute(
        source, labels=labels, threshold=0, out=out / "Restaurant", model=model
    )
    known = [row for row in rows if row[-1]]
    index, usual = RowIndex(row[:-1] for row in known), Counter(row[-1] for row in known)
    guesses = {
        "commonest city": lambda row: usual.most_common(1)[0][0],
        "most similar row's city": lambda row: known[index.nearest(row[:-1], 1)[0]][-1],
    }
    print(f"Restaurant: {hidden} cities hidden. Published accuracy: {PUBLISHED['Restaurant']}")
    print(f"  {calls(run)}\n  Synth: {run.manifest.stats['scores']['accuracy']:.1%}")
    for title, guess in guesses.items():
        print(f"  {title}: {sum(guess(table[n]) == table[n][-1] for n in sample) / hidden:.1%}")


def gapped_tables():
    """Each table's name, header and rows, and how many of its rows lose a cell."""
    header, *rows = read(DATA / "restaurant_city.csv")
    yield "restaurants", header, rows, 140
    header, left, right, _ = ditto("Beer")
    yield "beers", header, [list(row) for row in left + right], 60
    clean = {(int(n), name): value for n, name, value in read(DATA / "hospital_clean.csv")[1:]}
    names = ["City", "State", "ZipCode", "CountyName", "HospitalOwner", "Condition", "MeasureCode"]
    yield "hospitals", names, [[clean[n, name] for name in names] for n in range(0, 1000, 8)], 100


def guesses(out, model):
    """A cell of any column is hidden. The default threshold was chosen on the even lines."""
    answers = []
    for name, header, rows, count in gapped_tables():
        rng, truth = random.Random(0), {}
        for n in rng.sample(range(len(rows)), count):
            at = rng.choice([at for at, cell in enumerate(rows[n]) if cell.strip(" -")])
            truth[n + 2, header[at]], rows[n][at] = rows[n][at], ""
        source = write(out / f"{name}-gaps.csv", [header, *rows])
        listed = ([*key, value] for key, value in truth.items())
        labels = write(out / f"{name}-labels.csv", [["line", "column", "value"], *listed])
        run = synth.table_impute(
            source, labels=labels, only_labelled=True, out=out / f"{name}-gaps", model=model
        )
        print(f"{name}: {calls(run)}")
        for x in findings(run):
            is_right = plain(x["value"]) == plain(truth[x["line"], x["column"]])
            answers.append((x["line"] % 2, x["confidence"], is_right))
    for half, title in enumerate(["even lines", "odd lines"]):
        for least in (0, 0.5, 0.6, 0.7, 0.8, 0.9):
            written = [right for side, sure, right in answers if side == half and sure >= least]
            print(f"  {title}, at {least}: {len(written)} written, {sum(written)} right")


def guesses_by_asking_again(out, model):
    """The same, as if the model gave no probabilities."""
    with mock.patch("synth.tables.impute._probability", return_value=None):
        guesses(out, model)


def sql(out, model):
    source = DATA / "restaurant_city.csv"
    run = synth.table_sql(source, n=10, answer=True, out=out / "sql", model=model)
    print(run)
    for example in run.records():
        print(" ", example.meta.extra["question"], *example.said_by("assistant"), sep="\n    ")


def blocking(out, _, size=100_000):
    """Each set alone, and then both hidden among made-up rows that reuse their words."""
    rng, big, trues = random.Random(0), [[], []], {}
    for name in ("Beer", "Fodors-Zagats"):
        _, left, right, labels = ditto(name)
        true, index = [pair for pair in labels if labels[pair]], RowIndex(right)
        for count in (1, 5, 10):
            kept = sum(b in index.nearest(left[a], count) for a, b in true)
            print(
                f"{name}, {len(left)} x {len(right)} rows, {count} candidates: {kept}/{len(true)}"
            )
        trues[name] = {(a + len(big[0]) + 2, b + len(big[1]) + 2) for a, b in true}
        big[0] += left
        big[1] += right
    real, trues["made-up"] = big[0] + big[1], set()
    while max(map(len, big)) < size:
        first, second, third = rng.choices(real, k=3)
        name = f"{sentence(rng, 2)[:-1]} {rng.choice(first[0].split())}"
        phone = "-".join(str(rng.randrange(low, 10 * low)) for low in (100, 100, 1000))
        row = [name, f"{rng.randrange(9999)} {second[1].lstrip('0123456789 ')}", third[2], phone]
        at = rng.randrange(len(name))
        twin = [name[:at] + name[at + 1 :], row[1].upper(), row[2], rng.choice([phone, ""])]
        big[0].append(row)
        big[1].append(twin)
        trues["made-up"].add((len(big[0]) + 1, len(big[1]) + 1))
    files = []
    for n, rows in enumerate(big):
        padded = ([*row, ""][:5] for row in rows)
        files.append(write(out / f"big-{n}.csv", [list("abcde"), *padded]))
    start = time.process_time()
    found = set(MatchRows(left=files[0], right=files[1], candidates=10, out=out).task().questions())
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{len(big[0]):,} x {len(big[1]):,} rows: {len(found):,} candidates, "
        f"{seconds:.0f} s of CPU, {peak:.0f} MB"
    )
    for name, true in trues.items():
        print(f"  {name}: {len(true & found):,}/{len(true):,}")
    texts, start = [" ".join(row) for row in big[1]], time.process_time()
    process.cdist([" ".join(row) for row in big[0][:: size // 100]][:100], texts)
    scan = (time.process_time() - start) * size / 100
    print(
        f"  RapidFuzz on all pairs, from 100 rows: {scan:.0f} s, {scan / seconds:.1f} times as long"
    )


PARTS = {
    "blocking": blocking,  # first, so that the peak of memory is its own
    "beer": lambda *where: matching("Beer", *where),
    "fodors": lambda *where: matching("Fodors-Zagats", *where),
    "hospital": hospital,
    "restaurants": restaurants,
    "guesses": guesses,
    "guesses-again": guesses_by_asking_again,
    "sql": sql,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    parser.add_argument("--int8", action="store_true")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    engine = {"quantization": "int8"} if options.int8 else {}
    model = synth.Model(name=options.model, base_url=options.base_url, engine=engine)
    for part in options.parts or PARTS:
        PARTS[part](options.out, model)
