"""`synth publish`: a dataset on the Hugging Face Hub, as Parquet with one card."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from synth.core.command import Command, as_function
from synth.core.errors import SynthError, unknown
from synth.core.input_log import input_notes
from synth.core.options import Columns, Input, Source, as_list
from synth.core.records import Record
from synth.io.any_records import read_records
from synth.io.exports.dataset_card import DatasetCard
from synth.io.exports.hub_rows import SOURCE_TEXT, choose, hub_table, other_columns
from synth.io.exports.hub_update import plan_update
from synth.io.runs.held import ReadOnce
from synth.io.runs.manifest import Manifest
from synth.io.runs.run_state import DATA, is_run, run_folder
from synth.io.sources.paths import expand
from synth.io.sources.rows import strictly
from synth.text.listing import listed

CARD = "README.md"
_SHARD_BYTES = 500_000_000
_SIDES = ("train", "test")


@dataclass
class Published:
    """A published dataset. `str` gives the summary."""

    repo: str
    rows: dict[str, int]  # by split
    lines: list[str]

    def __str__(self) -> str:
        return "\n".join(self.lines)


class _Subset(NamedTuple):
    """A dataset's config. Its splits share one table, in order, so that their types agree."""

    name: str
    table: Any
    sizes: dict[str, int]

    @property
    def folder(self) -> str:
        return "data" if self.name == "default" else f"data/{self.name}"

    def config(self) -> dict[str, Any]:
        files = [{"split": split, "path": f"{self.folder}/{split}-*"} for split in self.sizes]
        return {"config_name": self.name, "data_files": files}

    def figures(self) -> list[str]:
        of = "" if self.name == "default" else f" of {self.name}"
        rows = ", ".join(f"{size:,} in {split}" for split, size in self.sizes.items())
        return [f"Rows{of}: {rows}.", f"Columns{of}: {', '.join(self.table.column_names)}."]

    def write_shards(self, root: Path) -> Iterator[tuple[str, Path]]:
        import pyarrow.parquet

        (root / self.folder).mkdir(parents=True, exist_ok=True)
        most, end = max(1, len(self.table) * _SHARD_BYTES // max(self.table.nbytes, 1)), 0
        for split, size in self.sizes.items():
            starts = range(end, end := end + size, most)
            for number, start in enumerate(starts):
                name = f"{self.folder}/{split}-{number:05}-of-{len(starts):05}.parquet"
                shard = self.table.slice(start, min(most, end - start))
                pyarrow.parquet.write_table(shard, root / name, row_group_size=1000)
                yield name, root / name


class Publish(Command):
    """Publish examples or documents on the Hugging Face Hub, privately unless you say otherwise."""

    name = "publish"
    example = "runs/split --repo my-org/my-dataset --dry-run"

    source: Input
    repo: str
    """ORG/NAME on the Hub; the token is HF_TOKEN, or that of hf auth login"""
    test: Source | None = None
    """a test split; a 'synth split' run brings its own"""
    labels: str | Sequence[str] = ()
    """columns to publish beside the id and the content"""
    source_text: bool = False
    """also send the documents among examples, and rows that show whole passages"""
    license: str = ""
    """its identifier on the Hub, such as cc-by-4.0"""
    public: bool = False
    """let everyone see it"""
    update: bool = False
    """replace the data of a repository that has some"""
    dry_run: bool = False
    """show the card and send nothing"""
    columns: Columns = None

    def check(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self.repo, re.ASCII):
            raise SynthError(f"--repo takes ORG/NAME, and '{self.repo}' is not that.")

    def execute(self) -> Published:
        parts, splits = _splits(self.source, self.test), dict[str, ReadOnce[Any]]()
        of_recipe = any(_made_by(x) == "run" for part in parts.values() for x in expand(part))
        with ExitStack() as stack:
            for name, part in parts.items():
                records = strictly(read_records(part, self.columns))
                splits[name] = stack.enter_context(ReadOnce(records, Path(tempfile.gettempdir())))
            return self._publish(splits, of_recipe)

    def _publish(self, splits: dict[str, ReadOnce[Any]], of_recipe: bool) -> Published:
        chosen, left_out = choose(splits, self.source_text, of_recipe)
        notes = [f"Not published: {what} ({count:,})." for what, count in left_out.items()]
        if left_out.keys() & SOURCE_TEXT:
            notes.append("To send source text too, add --source-text.")
        counts = {name: sum(len(one.get(name, ())) for one in chosen.values()) for name in splits}
        for name, count in counts.items():
            if not count:
                remedy = " ".join(notes) or "Check it."
                raise SynthError(f"The {name} split has no rows to publish. {remedy}")
        card, named = DatasetCard(names_sources=True), list(dict.fromkeys(as_list(self.labels)))
        subsets, seen = list[_Subset](), set[str]()

        def noted(sides: dict[str, list[int]]) -> Iterator[Record]:
            for record in (splits[x][at].record() for x, places in sides.items() for at in places):
                card.add(record)
                seen.update(other_columns(record))
                yield record

        for kind, sides in chosen.items():
            table = hub_table(noted(sides), kind, named)
            sizes = {split: len(places) for split, places in sides.items()}
            subsets.append(_Subset(kind if subsets else "default", table, sizes))
        for label in set(named) - seen - {name for x in subsets for name in x.table.column_names}:
            raise unknown("column in --labels:", label, seen)
        if private := sorted(seen.difference(named)):
            notes.append(f"Left out, unless named in --labels: {', '.join(private)}.")
        notes += input_notes()
        figures = [line for subset in subsets for line in subset.figures()]
        configs = [subset.config() for subset in subsets]
        text = card.text(self.repo.partition("/")[2], configs, figures, self.license.lower())
        if self.dry_run:
            return Published(self.repo, counts, [text, *notes, "Nothing was sent."])
        with tempfile.TemporaryDirectory() as folder, _explained(self.repo):
            shards = dict(chain(*(subset.write_shards(Path(folder)) for subset in subsets)))
            lines = _upload(self.repo, shards, text, figures, self.public, self.update)
        return Published(self.repo, counts, [*lines, *figures, *notes])


publish = as_function(Publish, "publish")


def _splits(source: Source, test: Source | None) -> dict[str, Source]:
    first, *others = expand(source)
    if not others and _made_by(first) == "split":
        folder = run_folder(first)
        if DATA not in Manifest.load(folder).outputs:
            if test:
                raise SynthError(f"{first} has a test side of its own. Leave out --test.")
            return {side: folder / "steps" / side for side in _SIDES}
        if folder.resolve().name == "test" and not test:
            return {"test": source}
    return {"train": source} | ({"test": test} if test else {})


def _made_by(item: object) -> str:
    """The command that made a run or its data.jsonl. Empty for any other input."""
    if not (isinstance(item, Path) and is_run(folder := run_folder(item))):
        return ""
    return Manifest.load(folder).command


def _upload(
    repo: str, shards: dict[str, Path], card: str, figures: list[str], public: bool, update: bool
) -> list[str]:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    hub = HfApi()
    url = hub.create_repo(repo, private=not public, exist_ok=True, repo_type="dataset")
    info = hub.dataset_info(repo)
    if not (info.private or public):
        raise SynthError(f"{repo} exists, and everyone can see it. Add --public, or use another.")
    if info.private and public:
        raise SynthError(f"{repo} exists, and is private. Leave out --public, or open it first.")
    present = {file.rfilename for file in info.siblings or ()} - {".gitattributes"}
    if present - {CARD} and not update:
        raise SynthError(f"{repo} has files already. Add --update to replace its data.")
    old_card = ""
    if CARD in present:
        with tempfile.TemporaryDirectory() as folder:
            file = hub.hf_hub_download(repo, CARD, repo_type="dataset", local_dir=folder)
            old_card = Path(file).read_text(encoding="utf-8")
    plan = plan_update(repo, old_card, present, card, figures, shards)
    added: dict[str, Path | bytes] = {**shards, CARD: plan.card.encode()}
    operations: list[Any] = [CommitOperationAdd(name, content) for name, content in added.items()]
    operations += map(CommitOperationDelete, plan.stale)
    message = "Publish with Synth"
    hub.create_commit(repo, operations, commit_message=message, repo_type="dataset")
    lines = [f"Published {url} ({'public' if public else 'private'})."]
    if plan.stale:
        lines.append(f"Removed its old data: {listed(plan.stale, 5)}.")
    if plan.keeps_text:
        lines.append("Its card has been edited, so only its list of files and figures was renewed.")
    return lines


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except SynthError:
        raise
    except Exception as error:  # the Hub's client and its transport have many types
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = " ".join(str(getattr(error, "server_message", None) or error).split())[:300]
        remedy = "Run the command again."
        if status in (401, 403):
            remedy = "Set HF_TOKEN to a token that may write there, or run 'hf auth login'."
        raise SynthError(f"{repo} was not published ({cause}). {remedy}") from None
