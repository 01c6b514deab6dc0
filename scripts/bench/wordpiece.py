"""Likelihood WordPiece beside the library's WordPieceTrainer, on the same text and size.

Usage: SYNTH_TEST_DATA=... python scripts/bench/wordpiece.py [PIECES]
"""

import os
import sys
import time
from pathlib import Path

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from synth.training.tokenizer import algorithms
from synth.training.tokenizer.corpus import read_corpus
from synth.training.tokenizer.measure import measure
from synth.training.tokenizer.vocabulary_options import Vocabulary

SPECIALS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]


def library(passages, size):
    tokenizer = Tokenizer(models.WordPiece())
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    trainer = trainers.WordPieceTrainer(
        vocab_size=size, special_tokens=SPECIALS, show_progress=False
    )
    tokenizer.train_from_iterator(passages, trainer)
    return tokenizer


def likelihood(passages, size):
    asked = Vocabulary(algorithm="wordpiece", score="likelihood", vocab_size=size)
    return algorithms.train(passages, asked, SPECIALS)


def main(size=8000):
    for files in ("*", "en_*"):  # Chinese characters take most of the first vocabulary
        source = Path(os.environ["SYNTH_TEST_DATA"], "prose", files)
        corpus, times = read_corpus(source, None, 100, 0, None), []
        for train in (library, likelihood):
            cpu, wall = time.process_time(), time.perf_counter()
            tokenizer = train(corpus.passages, size)
            times.append((time.process_time() - cpu, time.perf_counter() - wall))
            rate = measure(tokenizer, corpus.passages[::5]).tokens_per_character
            print(
                f"prose/{files} ({corpus.summary}) {train.__name__}: {times[-1][0]:.1f} CPU s, "
                f"{tokenizer.get_vocab_size():,} pieces, {rate:.3f} tokens per character"
            )
        cpu, wall = (ours / theirs for theirs, ours in zip(*times, strict=True))
        print(f"  {cpu:.1f} times the library's CPU time, {wall:.1f} times its wall time")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
