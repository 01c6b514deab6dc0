"""The algorithms that run on the `tokenizers` library."""

import json
import re
from collections import Counter
from itertools import accumulate
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters

from synth.training.tokenizer.corpus import count_words, normalized
from synth.training.tokenizer.merges import learn_merges
from synth.training.tokenizer.vocabulary_options import BYTE_PIECES, UNSPACED, Vocabulary

# A word or a run of marks takes the space before it; a digit stands alone.
_WORDS = r"▁?[\p{L}\p{M}]+|\p{N}|▁?[^▁\s\p{L}\p{M}\p{N}]+|▁+(?=▁)"
_LONGEST = 24  # characters; Chinese has no spaces to stop a piece from growing into a sentence


def train(passages: list[str], asked: Vocabulary, specials: list[str]) -> Any:
    """A `tokenizers.Tokenizer`. The first of `specials` stands for unknown text."""
    tokenizer = _pipeline(asked, specials[0])
    fixed = specials + (BYTE_PIECES if asked.byte_fallback else [])
    alphabet: list[str] = []
    if asked.algorithm == "byte-bpe":
        alphabet = splitters.ByteLevel.alphabet()
    elif asked.algorithm != "word":
        alphabet, passages = _common_characters(tokenizer, passages, asked.coverage)
    # A character model keeps as many as fit.
    asked.check_room(len(fixed) + (1 if asked.algorithm == "char" else len(alphabet)))
    shared = {"vocab_size": asked.vocab_size, "special_tokens": fixed, "show_progress": False}
    counted = shared | {"min_frequency": asked.min_frequency}
    if asked.algorithm == "char":
        tokenizer.model = models.BPE(_numbered((fixed + alphabet)[: asked.vocab_size]), [])
    elif asked.score == "likelihood":
        pieces = _likelihood_pieces(count_words(tokenizer, passages), fixed + alphabet, asked)
        tokenizer.model = models.WordPiece(_numbered(pieces), unk_token=specials[0])
    else:
        if asked.algorithm == "wordpiece":
            trainer = trainers.WordPieceTrainer(**counted)
        elif asked.algorithm == "unigram":
            trainer = trainers.UnigramTrainer(**shared, unk_token=specials[0])
        elif asked.algorithm == "word":
            trainer = trainers.WordLevelTrainer(**counted)
        else:
            longest = _LONGEST * (2 if asked.algorithm == "byte-bpe" else 1)
            trainer = trainers.BpeTrainer(
                **counted, initial_alphabet=alphabet, max_token_length=longest
            )
        tokenizer.train_from_iterator(passages, trainer)
    tokenizer = _finished(tokenizer, asked, specials)
    asked.check_room(tokenizer.get_vocab_size())  # WordPiece has most letters twice
    return tokenizer


def lossless_decoder() -> Any:
    return decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])


def without_han_spaces(decoder: Any) -> Any:
    """The decoder, followed by removing the spaces that it puts between Chinese characters."""
    gaps = decoders.Replace(Regex(f"(?<={UNSPACED}) +| +(?={UNSPACED})"), "")
    return decoders.Sequence([decoder, decoders.Fuse(), gaps])


def _pipeline(asked: Vocabulary, unknown: str) -> Any:
    """An untrained tokenizer. Nothing is put before the text, so that it decodes exactly."""
    steps = [normalizers.Lowercase()] if asked.lowercase else []
    if asked.algorithm == "byte-bpe":
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = splitters.ByteLevel(add_prefix_space=False)
        tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
        tokenizer.decoder = decoders.ByteLevel()
    elif asked.algorithm in ("wordpiece", "word"):
        model = models.WordLevel if asked.algorithm == "word" else models.WordPiece
        tokenizer = Tokenizer(model(unk_token=unknown))
        steps.append(normalizers.BertNormalizer(lowercase=False, strip_accents=False))
        tokenizer.pre_tokenizer = splitters.BertPreTokenizer()
        tokenizer.decoder = without_han_spaces(decoders.WordPiece())
    else:
        tokenizer = Tokenizer(models.Unigram() if asked.algorithm == "unigram" else models.BPE())
        steps.append(normalizers.Replace(" ", "▁"))
        tokenizer.pre_tokenizer = splitters.Split(Regex(_WORDS), "isolated")
        tokenizer.decoder = lossless_decoder()
    tokenizer.normalizer = normalizers.Sequence(steps) if steps else None
    return tokenizer


def _common_characters(
    tokenizer: Any, passages: list[str], coverage: float
) -> tuple[list[str], list[str]]:
    """The characters that cover that share of the text, by rank; and the text less others."""
    counts: Counter[str] = Counter()
    for passage in passages:
        counts.update(passage)
    folded: Counter[str] = Counter()
    for text, count in zip(normalized(tokenizer, counts), counts.values(), strict=True):
        folded.update(dict.fromkeys(text.replace(" ", ""), count))
    ranked, goal = folded.most_common(), coverage * folded.total()
    kept = 1 + sum(covered < goal for covered in accumulate(count for _, count in ranked))
    if rare := {character for character, _ in ranked[kept:]}:
        forms = zip(counts, normalized(tokenizer, counts), strict=True)
        unwanted = "".join(character for character, form in forms if rare.intersection(form))
        pattern = re.compile(f"[{re.escape(unwanted)}]")
        passages = [part for passage in passages for part in pattern.split(passage)]
    return [character for character, _ in ranked[:kept]], passages


def _likelihood_pieces(words: Counter[str], start: list[str], asked: Vocabulary) -> list[str]:
    spelled = [([word[0], *("##" + x for x in word[1:])], n) for word, n in words.items()]
    pieces = dict.fromkeys([*start, *sorted({x for symbols, _ in spelled for x in symbols})])
    merges = learn_merges(spelled, likelihood=True, prefix="##", min_frequency=asked.min_frequency)
    while len(pieces) < asked.vocab_size and (merge := next(merges, None)):
        pieces[merge.piece] = None
    return list(pieces)


def _numbered(pieces: list[str]) -> dict[str, int]:
    return {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}


def _finished(tokenizer: Any, asked: Vocabulary, specials: list[str]) -> Any:
    """Set byte fallback and the special tokens: trainers would make the byte pieces special."""
    spec = json.loads(tokenizer.to_str())
    spec["added_tokens"] = []
    if asked.algorithm in ("bpe", "char", "unigram"):
        spec["model"]["byte_fallback"] = asked.byte_fallback
    if asked.algorithm in ("bpe", "char"):
        spec["model"]["unk_token"] = specials[0]
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.add_special_tokens(specials)
    if asked.algorithm == "wordpiece":
        marks = [(name, tokenizer.token_to_id(name)) for name in ("[CLS]", "[SEP]")]
        tokenizer.post_processor = processors.TemplateProcessing(
            "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", marks
        )
    return tokenizer
