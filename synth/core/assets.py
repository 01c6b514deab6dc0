"""Where the shipped prompts and seeds lie: in the package, or beside it in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
_ROOT = PACKAGE if (PACKAGE / "prompts").is_dir() else PACKAGE.parent

PROMPTS = _ROOT / "prompts"
SEEDS = _ROOT / "seeds"
