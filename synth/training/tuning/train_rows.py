"""The encoded rows that a training reads: finding them, checking them, and their template."""

from pathlib import Path
from typing import Any

from synth.core.errors import SynthError
from synth.core.options import Columns, Source
from synth.io.runs.folder import RunWriter
from synth.io.runs.run import Run
from synth.io.runs.run_state import is_run
from synth.io.sources.paths import expand, fingerprint
from synth.io.tokenizers import load_tokenizer
from synth.llm.base_models import plain_template
from synth.training.encoding.encode import Encode, encode
from synth.training.encoding.vocabulary import take_bos
from synth.training.tuning.train_folder import CHECKPOINTS, TrainedOn

MASK_OPTIONS = ("template_vars", "train_on", "max_length", "overflow")


def longest_row(encoded: Run) -> int:
    """Packed rows fill the maximum length. The lengths of documents are from before their cuts."""
    stats = encoded.manifest.stats
    longest, limit = stats["length_percentiles"]["max"], stats["max_length"]
    return int(limit if stats["packed"] else min(longest, limit or longest))


def trained_on(encoded: Run) -> TrainedOn:
    """What the chats have in common. A run of an earlier release does not say."""
    stats = encoded.manifest.stats
    system, single_turns = stats.get("shared_system", ""), stats.get("single_turns", False)
    return TrainedOn(system, single_turns, longest_row(encoded))


def held_out_note(measured: Run) -> str:
    reasons = f" ({measured.manifest.counts.commonest()})" if measured.rejected else ""
    return f"Held out: kept {measured.kept:,}, rejected {measured.rejected:,}{reasons}."


def encoded_run(source: Source) -> Run | None:
    items = expand(source)
    runs = [Run(item) for item in items if isinstance(item, Path) and is_run(item)]
    encoded = [run for run in runs if run.manifest.command == Encode.name]
    if encoded and len(items) > 1:
        raise SynthError(f"{encoded[0].path} is encoded, so it must be the only input.")
    if encoded and encoded[0].manifest.status != "done":
        raise SynthError(f"{encoded[0].path} is unfinished. Run synth encode again.")
    if encoded and "data.bin" in encoded[0].manifest.outputs:
        raise SynthError(f"{encoded[0].path} is in Megatron's format. Give its documents instead.")
    return next(iter(encoded), None)


def token_files(encoded: Run) -> list[Path]:
    """The training rows, then any validation rows."""
    return [encoded.path / name for name in encoded.manifest.stats["rows"]]


def data_fingerprint(source: Source) -> str:
    encoded = encoded_run(source)
    return fingerprint(token_files(encoded) if encoded else source)


def template_if_none(base: str, run: RunWriter) -> Path | None:
    tokenizer = load_tokenizer(base)
    if tokenizer.chat_template:
        return None
    return _template_file(plain_template(bool(take_bos(tokenizer))), run)


def _template_file(template: str, run: RunWriter) -> Path:
    path = run.path / CHECKPOINTS / "chat_template.jinja"
    path.write_text(template, encoding="utf-8")
    return path


def check_rows(encoded: Run, base: str) -> None:
    stats, reasons = encoded.manifest.stats, encoded.manifest.counts.commonest()
    if not all(stats["rows"].values()):
        first = next((f" The first: {drop.detail[:300]}." for drop in encoded.rejections()), "")
        raise SynthError(f"No usable row is left ({reasons or 'the input is empty'}).{first}")
    if Path(stats["tokenizer"]).resolve() != Path(base).resolve():
        used, own = (load_tokenizer(name).get_vocab() for name in (stats["tokenizer"], base))
        if not used.items() >= own.items():  # an extended tokenizer keeps every id
            raise SynthError(
                f"{encoded.path} was encoded with {stats['tokenizer']}, whose ids are not the "
                f"model's. Encode again with --tokenizer {base}."
            )


def encode_like(encoded: Run, source: Source, run: RunWriter, columns: Columns) -> Run:
    """The held-out rows get the same template and kind of mask as the training rows."""
    settings, stats = encoded.manifest.settings, encoded.manifest.stats
    template: Any = settings["chat_template"]
    if template not in (None, "chatml", "baichuan2") and stats["chat_template"]:
        template = _template_file(stats["chat_template"], run)  # the user's may have changed
    return encode(
        source,
        tokenizer=stats["tokenizer"],
        out=run.path / "steps" / "held-out",
        chat_template=template,
        columns=columns,
        **{name: settings[name] for name in (*MASK_OPTIONS, "per_turn")},
    )


def template_to_save(encoded: Run, run: RunWriter) -> str | None:
    template: str = encoded.manifest.stats["chat_template"]
    if template == "baichuan2":
        run.manifest.notes.append("Baichuan2's format is no Jinja template, so none is saved.")
        return ""
    return template if template and encoded.manifest.settings["chat_template"] else None
