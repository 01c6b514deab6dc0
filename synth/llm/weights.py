"""Tells one set of weights from another without loading it."""

import hashlib
from pathlib import Path
from typing import Any

from synth.core.errors import SynthError

_BLOCK, _BLOCKS = 4096, 4096
_WEIGHTS = (".safetensors", ".bin")


def weights_identity(name: str, engine: dict[str, Any]) -> str:
    if Path(name).is_dir():  # by content alone, so that it can be moved
        identity = f"folder@{_folder_hash(Path(name))}"
    else:
        identity = f"{name}@{_revision(name, engine.get('revision'))}"
    return "+".join(filter(None, [identity, engine.get("quantization")]))


def lacks_weights(name: str) -> bool:
    """Whether it is a folder that holds none."""
    folder = Path(name)
    return folder.is_dir() and not any(path.suffix in _WEIGHTS for path in folder.iterdir())


def hub_options(engine: dict[str, Any]) -> dict[str, Any]:
    """The engine's options that choose among the Hub's files, for the tokenizer and the like."""
    return {key: engine[key] for key in ("revision", "token") if key in engine}


def overflows_in_float16(model_type: str) -> bool:
    """The architectures that vLLM refuses to run in it."""
    return model_type.startswith(("gemma2", "gemma3", "glm4", "shieldgemma2"))


def _folder_hash(folder: Path) -> str:
    if not (folder / "config.json").is_file():
        raise SynthError(f"{folder} is not a model folder: it has no config.json.")
    hasher = hashlib.blake2b(digest_size=8)
    for path in sorted(folder.iterdir()):
        if path.suffix in (*_WEIGHTS, ".jinja") or path.name == "config.json":
            size = path.stat().st_size
            with path.open("rb") as file:
                # Training changes whole matrices, so evenly spaced blocks tell weights apart.
                for offset in range(0, size, max(_BLOCK, size // _BLOCKS)):
                    file.seek(offset)
                    hasher.update(file.read(_BLOCK))
    return hasher.hexdigest()


def _revision(name: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name[:16]
    except Exception as error:  # the hub client raises many unrelated types
        raise SynthError(
            f"The model '{name}' is not a folder, and the Hugging Face Hub did not give it "
            f"({type(error).__name__}). Check the name. To ask a served model, add --base-url."
        ) from error
