"""Hugging Face datasets: NAME, NAME@SPLIT or NAME@CONFIG/SPLIT, on the Hub or saved to disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from synth.core.errors import SynthError, unknown


def is_saved(folder: Path) -> bool:
    """Whether `save_to_disk` wrote this folder."""
    marks = (["dataset_dict.json"], ["state.json", "dataset_info.json"])
    return any(all((folder / name).is_file() for name in names) for names in marks)


def parse(dataset: str) -> tuple[str, str, str]:
    """Split NAME@CONFIG/SPLIT into its three parts. A missing part is empty."""
    if "@" not in dataset or is_saved(Path(dataset)):
        return dataset, "", ""
    name, _, choice = dataset.rpartition("@")
    config, _, split = choice.rpartition("/")
    return name, config, split


def revision(name: str) -> str | None:
    """The Hub's current commit, or None in offline mode. Unlike loading, this fails fast."""
    import huggingface_hub

    if huggingface_hub.constants.HF_HUB_OFFLINE:
        return None
    with _explained(name):
        return huggingface_hub.dataset_info(name, timeout=10).sha


def dataset_rows(dataset: str) -> Iterator[dict[str, Any]]:
    import datasets

    name, config, split = parse(dataset)
    with _explained(name):
        if is_saved(Path(name)):
            loaded = datasets.load_from_disk(name)
        else:
            commit = revision(name)
            loaded = datasets.load_dataset(
                name, config or None, revision=commit, streaming=commit is not None
            )
        if isinstance(loaded, dict):
            split = split or (next(iter(loaded)) if len(loaded) == 1 else "train")
            if split not in loaded:
                raise SynthError(f"{unknown('split', split, loaded)} Write it as {name}@SPLIT.")
            loaded = loaded[split]
        # Through Arrow, so that pictures and sound are not decoded.
        for batch in loaded.with_format("arrow").iter(batch_size=256):
            yield from batch.to_pylist()


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except SynthError:
        raise
    except Exception as error:  # the network, the Hub and each file format have their own
        cause = " ".join(str(error).split())[:300]
        raise SynthError(
            f"There is no file {name}, and it does not load as a Hugging Face dataset ({cause}). "
            f"Check the name; a config and split are written {name}@CONFIG/SPLIT."
        ) from error
