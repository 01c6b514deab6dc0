"""Trains with SentencePiece, and builds the `tokenizers.Tokenizer` that gives the same ids."""

import io
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers

from synth.core.errors import SynthError, require
from synth.training.tokenizer.algorithms import lossless_decoder, without_han_spaces
from synth.training.tokenizer.vocabulary_options import UNSPACED_RANGES, Vocabulary

_NORMAL = 1  # the type of a learned piece
_WORD_END = "▕"


def train(passages: list[str], asked: Vocabulary, specials: list[str]) -> tuple[Any, bytes]:
    """The tokenizer and tokenizer.model. `specials` starts with unknown, BOS, EOS and padding."""
    library = require("sentencepiece", "encode")
    if asked.coverage < 0.98:
        raise SynthError("SentencePiece needs a --character-coverage of at least 0.98.")
    asked.check_room(len(specials) + 1)
    by_word, model = asked.model_type == "word", io.BytesIO()
    with TemporaryDirectory() as folder:
        normalization = {"normalization_rule_name": "identity"}
        if by_word:
            (rules := Path(folder, "rules.tsv")).write_text(_word_breaks())
            normalization = {"normalization_rule_tsv": str(rules)}
        try:
            library.SentencePieceTrainer.train(
                sentence_iterator=iter(passages),
                model_writer=model,
                model_type=asked.model_type,
                vocab_size=asked.vocab_size,
                hard_vocab_limit=False,
                character_coverage=asked.coverage,
                byte_fallback=asked.byte_fallback,
                pad_id=3,
                # Its trainer makes no piece of a line break or a tab.
                user_defined_symbols=specials[4:] + ([] if by_word else ["\n", "\t"]),
                split_digits=True,
                allow_whitespace_only_pieces=not by_word,
                add_dummy_prefix=by_word,
                remove_extra_whitespaces=by_word,
                max_sentence_length=1 << 14,
                minloglevel=2,
                **normalization,
            )
        except (RuntimeError, ValueError, OSError) as error:
            if sizes := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
                asked.check_room(int(sizes[1]))
            raise SynthError(
                f"SentencePiece cannot train on this ({str(error).strip()}). "
                "Raise --vocab-size, or give more text."
            ) from None
    proto = require("sentencepiece.sentencepiece_model_pb2", "encode").ModelProto()
    proto.ParseFromString(model.getvalue())
    proto.normalizer_spec.ClearField("normalization_rule_tsv")  # a temporary path
    for piece in proto.pieces:
        # Sums of these are exact in both libraries' floats, so both break ties alike.
        piece.score = round(piece.score * 64) / 64
    tokenizer = _by_word(proto) if by_word else _by_piece(proto, asked)
    tokenizer.add_special_tokens(specials)
    return tokenizer, proto.SerializeToString()


def _by_piece(proto: Any, asked: Vocabulary) -> Any:
    if asked.model_type == "unigram":
        scored = [(piece.piece, piece.score) for piece in proto.pieces]
        tokenizer = Tokenizer(models.Unigram(scored, 0, asked.byte_fallback))
    else:
        ids = {piece.piece: number for number, piece in enumerate(proto.pieces)}
        learned = {piece.piece: None for piece in proto.pieces if piece.type == _NORMAL}
        halves = ((piece[:at], piece[at:]) for piece in learned for at in range(1, len(piece)))
        merges = [(left, right) for left, right in halves if left in learned and right in learned]
        fallback = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": asked.byte_fallback}
        tokenizer = Tokenizer(models.BPE(ids, merges, **fallback))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.decoder = lossless_decoder()
    return tokenizer


def _by_word(proto: Any) -> Any:
    """A word model built on Unigram: WordLevel would not give one id for a run of unknown words.

    A mark at the end of each word keeps it from matching inside a longer one.
    """
    scored = [(p.piece + (_WORD_END if p.type == _NORMAL else ""), p.score) for p in proto.pieces]
    tokenizer = Tokenizer(models.Unigram(scored, 0, False))
    tokenizer.normalizer = normalizers.Sequence(
        [
            normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap),
            normalizers.Replace(Regex(r"\A +"), ""),
            normalizers.Prepend("▁"),
            normalizers.Replace(Regex(r"(?<=[^ ])(?: |\z)"), _WORD_END + " "),
            normalizers.Replace(Regex(r" +\z"), ""),
            normalizers.Replace(Regex(" +"), "▁"),
        ]
    )
    words = [decoders.Replace(_WORD_END, ""), lossless_decoder(), decoders.Strip(" ", 1)]
    tokenizer.decoder = without_han_spaces(decoders.Sequence(words))
    return tokenizer


def _word_breaks() -> str:
    """Normalization rules that put spaces around Han characters, and for line breaks."""
    unspaced = (code for first, last in UNSPACED_RANGES for code in range(first, last + 1))
    return "9\t20\nA\t20\nD\t20\n" + "".join(f"{x:X}\t20 {x:X} 20\n" for x in unspaced)
