"""Main-text F1 and speed of the HTML reader, beside trafilatura's own output.

The score is that of Zyte's article-extraction-benchmark: shingles of four words, with precision
and recall averaged over pages. Usage: SYNTH_TEST_DATA=... python scripts/bench/extraction.py
"""

import gzip
import json
import os
import re
import time
from collections import Counter
from pathlib import Path
from statistics import harmonic_mean, mean

import trafilatura

from synth.io.documents.document_reader import read_document_file


def shingles(text):
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[at : at + 4]) for at in range(max(1, len(words) - 3)) if words)


def synth_text(path):
    return "".join(getattr(found, "text", "") for found in read_document_file(path))


def peer_text(path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return trafilatura.extract(data, fast=True, include_comments=False) or ""


def main():
    folder = Path(os.environ["SYNTH_TEST_DATA"], "html")
    truth = json.loads((folder / "en/ground-truth.json").read_bytes())
    labels = json.loads((folder / "zh/labels.json").read_bytes()).values()
    pages = {folder / f"en/{name}.html.gz": row["articleBody"] for name, row in truth.items()}
    megabytes = sum(len(gzip.decompress(path.read_bytes())) for path in pages) / 1e6
    for name, extract in {"synth": synth_text, "trafilatura": peer_text}.items():
        right = []
        for label in labels:  # this also warms the extractor up
            text = extract(folder / "zh" / label["file"])
            right += [snippet in text for snippet in label["with"]]
            right += [snippet not in text for snippet in label["without"]]
        started = time.process_time()
        texts = list(map(extract, pages))
        speed = megabytes / (time.process_time() - started)
        pairs = list(zip(map(shingles, texts), map(shingles, pages.values()), strict=True))
        precision = mean((got & wanted).total() / got.total() for got, wanted in pairs if got)
        recall = mean((got & wanted).total() / wanted.total() for got, wanted in pairs if wanted)
        print(
            f"{name:12} F1 {harmonic_mean([precision, recall]):.3f} (precision {precision:.3f}, "
            f"recall {recall:.3f}, {len(pages)} pages), {speed:.1f} MB per CPU-second, "
            f"Chinese snippets right {sum(right)}/{len(right)}"
        )


if __name__ == "__main__":
    main()
