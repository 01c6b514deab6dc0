"""`synth tokenizer train`."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from jinja2 import TemplateSyntaxError

from synth.core.command import as_function
from synth.core.errors import SynthError, require
from synth.core.options import Input, Location, Seed
from synth.io.documents.document_reader import Reading
from synth.io.runs.folder import RunWriter
from synth.io.runs.stage import Stage
from synth.io.text import read_text
from synth.text.user_templates import BoundedJinja
from synth.training.encoding.formats import CHATML
from synth.training.tokenizer.corpus import SampleSize, read_corpus
from synth.training.tokenizer.measure import evenly_spaced, measure
from synth.training.tokenizer.saving import save
from synth.training.tokenizer.vocabulary_options import Vocabulary

_ROLES = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
_BERT_ROLES = {
    f"{role}_token": f"[{role.upper()}]" for role in ("unk", "cls", "sep", "pad", "mask")
}


class TrainTokenizer(Stage):
    """Train a tokenizer on documents or examples. The folder loads with AutoTokenizer."""

    name = "tokenizer train"
    example = "corpus/ --algorithm byte-bpe --vocab-size 32000 --out runs/tokenizer"
    output = "asset"
    kind = None

    source: Input
    vocabulary: Vocabulary | None = None
    reserved_tokens: Sequence[str] = ()
    """special tokens that are never split"""
    chat: bool = False
    """add ChatML's tokens and template"""
    chat_template: Location | None = None
    """a Jinja file to add instead; its <|...|> tokens are reserved"""
    sample_mb: SampleSize = 100
    seed: Seed = 0
    reading: Reading | None = None

    def write(self, run: RunWriter) -> None:
        require("tokenizers", "encode")
        from synth.training.tokenizer import algorithms, sentencepiece_model

        asked = self.vocabulary or Vocabulary()
        file = self.chat_template or (CHATML if self.chat else None)
        template = _template(Path(file)) if file else ""
        roles = _BERT_ROLES if asked.algorithm == "wordpiece" else _ROLES
        specials = [*roles.values(), *re.findall(r"<\|\w+\|>", template), *self.reserved_tokens]
        specials = list(dict.fromkeys(specials))
        if any(len(token) < 2 or token != "".join(token.split()) for token in specials):
            raise SynthError(
                "Each of --reserved-tokens needs two characters or more, and no space."
            )
        config = {
            "eos_token": "[SEP]",
            **roles,
            **({"eos_token": "<|im_end|>"} if "<|im_end|>" in template else {}),
            "clean_up_tokenization_spaces": False,
            "model_input_names": ["input_ids", "attention_mask"],
        }
        corpus = read_corpus(self.source, self.reading, self.sample_mb, self.seed, run)
        run.progress.activity = f"learning from {corpus.summary}"
        if asked.algorithm == "sentencepiece":
            tokenizer, model = sentencepiece_model.train(corpus.passages, asked, specials)
            run.stage("tokenizer.model", "tokenizer").write_bytes(model)
        else:
            tokenizer = algorithms.train(corpus.passages, asked, specials)
        save(run, tokenizer, config, template)
        size, fit = tokenizer.get_vocab_size(), measure(tokenizer, evenly_spaced(corpus.passages))
        run.manifest.stats = {"vocab_size": size, **asdict(fit)}
        notes = run.manifest.notes
        notes += [f"Learned {size:,} pieces from {corpus.summary}.", f"On that text: {fit}."]
        if size < asked.vocab_size:
            notes.append(f"The text gave no more; --vocab-size was {asked.vocab_size:,}.")


train_tokenizer = as_function(TrainTokenizer, "train_tokenizer")


def _template(path: Path) -> str:
    text = read_text(path)
    try:
        # Generation tags are an extension of transformers'.
        plain = re.sub(r"\{%-?\s*(end)?generation\s*-?%\}", "", text)
        BoundedJinja(extensions=["jinja2.ext.loopcontrols"]).parse(plain)
    except TemplateSyntaxError as error:
        raise SynthError(f"{path}, line {error.lineno}, is not Jinja: {error.message}") from None
    return text
