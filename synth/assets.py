"""Where the shipped prompts and seeds lie: in the package, or beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "prompts").is_dir() else _PACKAGE.parent

PROMPTS = _ROOT / "prompts"
FIRST_RELEASE_PROMPTS = PROMPTS / "first-release.json"
SEEDS = _ROOT / "seeds"
