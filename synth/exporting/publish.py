"""`synth publish`: a dataset on the Hugging Face Hub, as Parquet with one card."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from synth.errors import SynthError, unknown
from synth.exporting.dataset_card import DatasetCard, is_unedited
from synth.files.any_records import read_records
from synth.files.sources.paths import expand
from synth.files.sources.rows import strictly
from synth.options import Columns, Input, Source, about, as_list, command
from synth.records import Example
from synth.runs.flat_rows import arrow_table, flat_row
from synth.runs.manifest import Manifest
from synth.runs.run_records import is_run

CARD = "README.md"
_SHARD_BYTES = 500_000_000
_SHARD = re.compile(r"data/\w+-\d{5}-of-\d{5}\.parquet")


@dataclass
class Published:
    repo: str
    rows: dict[str, int]  # by split
    lines: list[str]

    def __str__(self) -> str:
        return "\n".join(self.lines)


@command
def publish(
    source: Input,
    *,
    repo: Annotated[
        str, about("ORG/NAME on the Hub; the token is HF_TOKEN, or that of hf auth login")
    ],
    test: Annotated[
        Source | None, about("a test split; a 'synth split' run brings its own")
    ] = None,
    labels: Annotated[
        str | Sequence[str], about("columns to publish beside the id and the content")
    ] = (),
    license: Annotated[str, about("its identifier on the Hub, such as cc-by-4.0")] = "",
    public: Annotated[bool, about("let everyone see it")] = False,
    update: Annotated[bool, about("replace the data of a repository that has some")] = False,
    dry_run: Annotated[bool, about("show the card and send nothing")] = False,
    columns: Columns = None,
) -> Published:
    """Publish examples or documents on the Hugging Face Hub, privately unless you say otherwise."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo, re.ASCII):
        raise SynthError(f"--repo takes ORG/NAME, and '{repo}' is not that.")
    card, labels = DatasetCard(), as_list(labels)
    rows, splits, seen = list[dict[str, Any]](), dict[str, range](), set[str]()
    for split, part in _splits(source, test).items():
        start = len(rows)
        for record in strictly(read_records(part, columns)):
            if isinstance(record, Example) and record.media:
                raise SynthError(
                    f"The record {record.id} has media files, whose files would not go with "
                    "it. Upload those and a 'synth export' file with 'hf upload'."
                )
            card.add(record)
            row = flat_row(record)
            origin = row.pop("meta") | {"extra": ""}
            row = {name: value for name, value in origin.items() if value} | row
            seen.update(row)
            rows.append({x: row[x] for x in ("id", *record.content(), *labels) if x in row})
        if not (places := range(start, len(rows))):
            raise SynthError(f"The {split} split has no rows. Check it.")
        splits[split] = places
    for label in set(labels) - seen:
        raise unknown("column in --labels:", label, seen)
    table = arrow_table(rows)  # as one, so that the splits have the same types
    counts = {split: len(places) for split, places in splits.items()}
    facts = [
        f"Rows: {', '.join(f'{count:,} in {split}' for split, count in counts.items())}.",
        f"Columns: {', '.join(table.column_names)}.",
    ]
    files = [{"split": split, "path": f"data/{split}-*"} for split in splits]
    text = card.for_hub(repo.partition("/")[2], files, facts, license.lower())
    left_out = ", ".join(sorted(seen.difference(table.column_names)))
    facts += [f"Left out, unless named in --labels: {left_out}."] * bool(left_out)
    if dry_run:
        return Published(repo, counts, [text, *facts[2:], "Nothing was sent."])
    with tempfile.TemporaryDirectory() as folder, _explained(repo):
        shards = dict(_write_shards(table, splits, Path(folder)))
        return Published(repo, counts, [*_upload(repo, shards, text, public, update), *facts])


def _splits(source: Source, test: Source | None) -> dict[str, Source]:
    first, *others = expand(source)
    if not others and isinstance(first, Path) and is_run(first):
        sides = {side: first / "steps" / side for side in ("train", "test")}
        if Manifest.load(first).command == "split":
            if test:
                raise SynthError(f"{first} has a test side of its own. Leave out --test.")
            return dict(sides)
    return {"train": source} | ({"test": test} if test else {})


def _write_shards(table: Any, splits: dict[str, range], folder: Path) -> Iterator[tuple[str, Path]]:
    import pyarrow.parquet

    size = max(1, len(table) * _SHARD_BYTES // max(table.nbytes, 1))
    for split, places in splits.items():
        starts = places[::size]
        for number, start in enumerate(starts):
            path = folder / f"{split}-{number:05}-of-{len(starts):05}.parquet"
            shard = table.slice(start, min(size, places.stop - start))
            pyarrow.parquet.write_table(shard, path, row_group_size=1000)
            yield f"data/{path.name}", path


def _upload(repo: str, shards: dict[str, Path], card: str, public: bool, update: bool) -> list[str]:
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
    added: dict[str, Path | bytes] = {**shards, CARD: card.encode()}
    lines = [f"Published {url} ({'public' if public else 'private'})."]
    if CARD in present:
        with tempfile.TemporaryDirectory() as folder:
            old = hub.hf_hub_download(repo, CARD, repo_type="dataset", local_dir=folder)
            if not is_unedited(Path(old).read_text(encoding="utf-8"), repo.partition("/")[2]):
                del added[CARD]
                lines.append("Its card has been edited, so it is left as it is.")
    stale = sorted(name for name in present - added.keys() if _SHARD.fullmatch(name))
    operations: list[Any] = [CommitOperationAdd(name, content) for name, content in added.items()]
    operations += map(CommitOperationDelete, stale)
    hub.create_commit(repo, operations, commit_message="Publish with Synth", repo_type="dataset")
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
