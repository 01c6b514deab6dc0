"""Stretches of a document that no one would ask about: base64, and style sheets."""

import re

from synth.text.blocks import blocks, outside_code

_BASE64 = re.compile(
    r"(?:data:[\w/+.-]+;base64,)?[A-Za-z0-9+/]{60,}+(?:\r?\n[A-Za-z0-9+/]{40,}+)*+=*"
)
_STYLE = re.compile(r"<style\b[^<>]*>[^<]*(?:</style>|\Z)", re.I)
_RULE = re.compile(r"[^{}\n]{0,200}+\{(?:\s*+[\w-]++\s*+:[^{};\n]++;?)++\s*+\}")
_SHORTEST_BLOB = 100


def without_blobs(text: str) -> str:
    """`text` with an ellipsis for each run of base64, and without embedded style sheets.

    Code stays as it is.
    """
    return outside_code(_without_blobs, text, inline=True).strip()


def _without_blobs(prose: str) -> str:
    return _BASE64.sub(_unless_wordlike, _STYLE.sub("", prose))


def _unless_wordlike(found: re.Match[str]) -> str:
    run = found[0]
    is_mixed = not (run.isalpha() or run.islower() or run.isupper())  # a hash or a gene is not
    return "…" if run.startswith("data:") or (len(run) >= _SHORTEST_BLOB and is_mixed) else run


def is_style_sheet(text: str) -> bool:
    """Whether most of it is CSS. In a code block, that is an example, and someone's subject."""
    if "{" not in text or any(block.kind == "code" for block in blocks(text)):
        return False
    rest = "".join(_RULE.sub("", part + "}") for part in text.split("}") if len(part) < 5000)
    return len("".join(rest.split())) < 0.3 * len("".join(text.split()))
