"""`synth tokenizer train`."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from jinja2 import TemplateSyntaxError

from synth.core.errors import SynthError, require
from synth.core.options import Input, Location, Seed, about, command
from synth.io.documents.document_reader import Reading
from synth.io.runs.folder import open_run
from synth.io.runs.run import Run
from synth.io.text import read_text
from synth.text.user_templates import BoundedJinja
from synth.training.tokenizer.corpus import SampleSize, read_corpus
from synth.training.tokenizer.measure import evenly_spaced, measure
from synth.training.tokenizer.saving import TokenizerOut, save
from synth.training.tokenizer.vocabulary_options import Vocabulary

_ROLES = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
_BERT_ROLES = {
    f"{role}_token": f"[{role.upper()}]" for role in ("unk", "cls", "sep", "pad", "mask")
}
_CHATML = Path(__file__).parents[1] / "encoding" / "chatml.jinja"  # as `encode` knows it


@command
def train_tokenizer(
    source: Input,
    *,
    out: TokenizerOut,
    vocabulary: Vocabulary | None = None,
    reserved_tokens: Annotated[Sequence[str], about("special tokens that are never split")] = (),
    chat: Annotated[bool, about("add ChatML's tokens and template")] = False,
    chat_template: Annotated[
        Location | None, about("a Jinja file to add instead; its <|...|> tokens are reserved")
    ] = None,
    sample_mb: SampleSize = 100,
    seed: Seed = 0,
    reading: Reading | None = None,
) -> Run:
    """Train a tokenizer on documents or examples. The folder loads with AutoTokenizer."""
    settings = dict(locals())
    require("tokenizers", "encode")
    from synth.training.tokenizer import algorithms, sentencepiece_model

    asked = vocabulary or Vocabulary()
    template = _template(Path(chat_template or _CHATML)) if chat or chat_template else ""
    roles = _BERT_ROLES if asked.algorithm == "wordpiece" else _ROLES
    specials = [*roles.values(), *re.findall(r"<\|\w+\|>", template), *reserved_tokens]
    specials = list(dict.fromkeys(specials))
    if any(len(token) < 2 or token != "".join(token.split()) for token in specials):
        raise SynthError("Each of --reserved-tokens needs two characters or more, and no space.")
    config = {
        "eos_token": "[SEP]",
        **roles,
        **({"eos_token": "<|im_end|>"} if "<|im_end|>" in template else {}),
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    with open_run(out, "tokenizer train", settings, inputs=source) as run:
        corpus = read_corpus(source, reading, sample_mb, seed, run)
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
    return Run(out)


def _template(path: Path) -> str:
    text = read_text(path)
    try:
        # Generation tags are an extension of transformers'.
        plain = re.sub(r"\{%-?\s*(end)?generation\s*-?%\}", "", text)
        BoundedJinja(extensions=["jinja2.ext.loopcontrols"]).parse(plain)
    except TemplateSyntaxError as error:
        raise SynthError(f"{path}, line {error.lineno}, is not Jinja: {error.message}") from None
    return text
