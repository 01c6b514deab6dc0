"""What must change in a repository that has files, so that it loads as the new rows alone."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import yaml

from synth.core.errors import SynthError
from synth.core.options import as_list
from synth.io.exports.dataset_card import fact_line, is_unedited
from synth.io.exports.hub_rows import SUBSETS
from synth.io.yaml_file import YamlFile, as_yaml

_FRONT = re.compile(r"\ufeff?\s*---[ \t]*\r?\n(.*?)^---[ \t]*(?:\r?\n|\Z)", re.DOTALL | re.M)
_OWN_SHARD = re.compile(rf"data/(({'|'.join(SUBSETS)})/)?\w+-\d{{5}}-of-\d{{5}}\.parquet")
_ROWS = re.compile(r"\.(parquet|arrow|jsonl?|ndjson|[ct]sv)(\.(gz|bz2|xz|zst|zip))?$", re.I)
# Where a card names no files, `datasets` takes those that are named after a split.
_SPLIT = re.compile(r"(^|[-._ /\d])(train(ing)?|test(ing)?|eval|val(id(ation)?)?|dev)[-._ /\d]")
_FIGURES = re.compile(r"^- (?:Rows|Columns)(?: of \w+)?: .*\n", re.M)
_OLD_INFO = "dataset_infos.json"


class Update(NamedTuple):
    card: str
    stale: list[str]  # the files to remove
    keeps_text: bool  # of an edited card


def plan_update(
    repo: str,
    old_card: str,
    present: Collection[str],
    card: str,
    figures: list[str],
    shards: Collection[str],
) -> Update:
    """An edited card keeps its text and other metadata, and other people's subsets stay whole."""
    header, body = _parts(old_card, repo)
    new_header = _parts(card, repo)[0]
    names = {config["config_name"] for config in new_header["configs"]}
    own_files = [*shards, *filter(_OWN_SHARD.fullmatch, present)]
    kept, replaced = list[dict[str, Any]](), list[dict[str, Any]]()
    for config in _listed(header, "configs"):
        is_own = _name(config) in names or any(_holds(config, file) for file in own_files)
        (replaced if is_own or not any(_patterns(config)) else kept).append(config)
    names_files = any(any(_patterns(config)) for config in kept + replaced)

    def is_stale(file: str) -> bool:
        if file == _OLD_INFO or any(_holds(config, file) for config in new_header["configs"]):
            return True
        if any(_holds(config, file) for config in kept) or not _ROWS.search(file):
            return False
        is_shard = file.endswith((".parquet", ".arrow")) or bool(_SPLIT.search(file))
        was_loaded = file.startswith("data/") or not names_files
        return (is_shard and was_loaded) or any(_holds(config, file) for config in replaced)

    stale = sorted(file for file in present if file not in shards and is_stale(file))
    if not old_card.strip() or is_unedited(old_card, repo.partition("/")[2]):
        return Update(card, stale, False)
    others = [{key: value for key, value in one.items() if key != "default"} for one in kept]
    infos = [x for x in _listed(header, "dataset_info") if _name(x) in map(_name, kept)]
    header = {k: v for k, v in header.items() if k not in ("dataset_info", "size_categories")}
    header["configs"] = new_header["configs"] + others
    header |= {"dataset_info": infos} if infos else {}
    header |= {"license": new_header["license"]} if "license" in new_header else {}
    lines = iter(["".join(map(fact_line, figures))])
    if "Written by synth" in body:
        body = _FIGURES.sub(lambda _: next(lines, ""), body)
    front = yaml.safe_dump(header, allow_unicode=True, sort_keys=False)
    return Update(f"---\n{front}---\n{body}", stale, True)


def _parts(card: str, repo: str) -> tuple[dict[str, Any], str]:
    """A card's metadata, and its text."""
    if not (found := _FRONT.match(card)):
        return {}, card
    # The line feed stands for the opening `---`, so that an error names the right line.
    header = YamlFile(Path(repo, "README.md"), as_yaml, f"\n{found[1]}").content or {}
    if not isinstance(header, dict):
        raise SynthError(f"The metadata of {repo}'s card is not a YAML mapping. Mend it first.")
    return header, card[found.end() :]


def _listed(header: dict[str, Any], key: str) -> list[dict[str, Any]]:
    return [entry for entry in as_list(header.get(key)) if isinstance(entry, dict)]


def _name(entry: dict[str, Any]) -> str:
    return str(entry.get("config_name", "default"))


def _holds(config: dict[str, Any], file: str) -> bool:
    return any(_matches(file, pattern) for pattern in _patterns(config))


def _patterns(config: dict[str, Any]) -> Iterator[str]:
    """The patterns of a subset's files. There are none if `datasets` is left to find them."""
    folder = str(config.get("data_dir") or "")
    for entry in as_list(config.get("data_files") or (["**"] if folder else [])):
        for path in as_list(entry.get("path", ()) if isinstance(entry, dict) else entry):
            yield PurePosixPath(folder, str(path)).as_posix()


def _matches(file: str, pattern: str) -> bool:
    """A single star stays within one folder."""
    if "**" in pattern:
        return fnmatchcase(file, pattern.replace("**/", "*"))
    return file.count("/") == pattern.count("/") and fnmatchcase(file, pattern)
