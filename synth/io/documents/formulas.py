"""Formulas as LaTeX, from MathML and from Word's OMML, and raised or lowered text."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import groupby, pairwise
from typing import Any, Literal

Script = Literal["^", "_"]
Piece = tuple[str, Script | None]
OFFICE_SCRIPTS: dict[str | None, Script] = {"superscript": "^", "subscript": "_"}
_SIMPLE = re.compile(r"[-+−]?\d+(?:\.\d+)?|\S")
# An ordinal's ending, a trade mark, a note's sign or a citation reads right where it stands.
_AS_IT_IS = re.compile(r"st|nd|rd|th|TM|SM|[®™©°º*†‡,\s]+|\[.*\]", re.I | re.S)
_ACCENT_MARKS = {
    "hat": "^ˆ\u0302",
    "tilde": "~˜\u0303",
    "vec": "→\u20d7",
    "dot": "˙\u0307",
    "ddot": "¨\u0308",
    "overline": "¯‾\u0304\u0305",
}
_ACCENTS = {mark: command for command, marks in _ACCENT_MARKS.items() for mark in marks}
_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "{}%#&$"} | {"\u2061": " ", "\u2062": "", "\u2063": ""}
)
_MATHML = {
    "mfrac": r"\frac{{{0}}}{{{1}}}",
    "mroot": r"\sqrt[{1}]{{{0}}}",
    **dict.fromkeys(("msup", "mover"), "{0}^{{{1}}}"),
    **dict.fromkeys(("msub", "munder"), "{0}_{{{1}}}"),
    **dict.fromkeys(("msubsup", "munderover"), "{0}_{{{1}}}^{{{2}}}"),
}
_OMML = {
    "f": r"\frac{{{num}}}{{{den}}}",
    "sSup": "{e}^{{{sup}}}",
    "sSub": "{e}_{{{sub}}}",
    "sSubSup": "{e}_{{{sub}}}^{{{sup}}}",
    "sPre": "{{}}_{{{sub}}}^{{{sup}}}{e}",
    "limLow": "{e}_{{{lim}}}",
    "limUpp": "{e}^{{{lim}}}",
    "func": "{fName} {e}",
    "bar": r"\overline{{{e}}}",
}


def scripted(text: str, script: Script, following: str = "") -> str:
    """Raised or lowered `text` in a form that cannot run into a number beside it: 10^6, H_2O."""
    if not (core := text.strip()) or (script == "^" and _AS_IT_IS.fullmatch(core)):
        return text
    gap = text[len(text.rstrip()) :]
    is_simple = _SIMPLE.fullmatch(core) and not (gap + following)[:1].isdigit()
    return f"{script}{core}{gap}" if is_simple else f"{script}{{{core}}}{gap}"


def joined(pieces: list[Piece]) -> str:
    """Runs as one text. An exponent may be split over several."""
    groups = groupby((piece for piece in pieces if piece[0]), key=lambda piece: piece[1])
    merged = [("".join(text for text, _ in group), script) for script, group in groups]
    return "".join(
        scripted(text, script, following) if script else text
        for (text, script), (following, _) in pairwise([*merged, ("", None)])
    )


def delimited(latex: str, is_block: bool) -> str:
    """A formula between dollar signs: two for a block. Empty if the formula is."""
    mark = "$$" if is_block else "$"
    return f"{mark}{latex.strip()}{mark}" if latex.strip() else ""


def local_name(node: Any) -> str:
    """An element's tag less its namespace or prefix. A comment has none."""
    return re.split("[}:]", node.tag)[-1] if isinstance(node.tag, str) else ""


def from_mathml(node: Any) -> str:
    """A MathML element as LaTeX: its own source, if it carries that."""
    name, inner = local_name(node), [x for x in node if local_name(x)]
    if name == "math":
        notes = (x for x in node.iter() if local_name(x) == "annotation")
        source = next((x.text for x in notes if "tex" in x.get("encoding", "").lower()), None)
        if source := source or node.get("alttext"):
            return " ".join(source.split())
    if name in ("annotation", "annotation-xml", "mphantom"):
        return ""
    if name == "mspace":
        return " "
    if not inner:
        text = " ".join((node.text or "").split()).translate(_ESCAPES)
        return rf"\text{{ {text} }}" if name == "mtext" and text else text
    parts = list(map(from_mathml, inner))
    if name == "mover" and parts[-1] in _ACCENTS:
        return rf"\{_ACCENTS[parts[-1]]}{{{parts[0]}}}"
    if name == "mfrac" and re.fullmatch(r"0\D*", node.get("linethickness", "")):
        return "{" + r" \atop ".join(parts) + "}"
    if form := _MATHML.get(name):
        base = parts[0] if name in ("mfrac", "mroot") else _grouped(parts[0])
        return form.format(base, *parts[1:], "", "")
    if name == "mmultiscripts":
        split = [*map(local_name, inner), "mprescripts"].index("mprescripts")
        return f"{{}}{_pairs(parts[split + 1 :])}{parts[0]}{_pairs(parts[1:split])}"
    if name == "mfenced":
        opening, closing = node.get("open", "("), node.get("close", ")")
        return _fenced(opening, (node.get("separators", ",") or " ")[0].join(parts), closing)
    if name == "mtable":
        return _matrix(parts)
    joined = " & ".join(parts) if name in ("mtr", "mlabeledtr") else _in_a_row(parts)
    return rf"\sqrt{{{joined}}}" if name == "msqrt" else joined


def from_omml(node: Any, text_of_run: Callable[[Any], str]) -> str:
    """An Office formula as LaTeX. `text_of_run` gives what is visible of one run."""
    name = local_name(node)
    if name == "r":
        return text_of_run(node).translate(_ESCAPES)
    if name.endswith("Pr") or name in ("del", "moveFrom"):
        return ""
    parts = [(local_name(child), from_omml(child, text_of_run)) for child in node]
    named = defaultdict(str, parts)
    rows = [text for tag, text in parts if tag in ("e", "mr", "oMath")]

    def setting(key: str, default: str) -> str:
        found = node.xpath(f"*[local-name()='{name}Pr']/*[local-name()='{key}']/@*")
        return str(found[0]) if found else default

    if name == "f" and setting("type", "") == "noBar":
        return rf"{{{named['num']} \atop {named['den']}}}"
    if form := _OMML.get(name):
        return form.format_map(named | {"e": _grouped(named["e"])} if name[0] == "s" else named)
    match name:
        case "rad":
            return rf"\sqrt{named['deg'] and '[' + named['deg'] + ']'}{{{named['e']}}}"
        case "nary":
            return f"{setting('chr', '∫')}{_pairs([named['sub'], named['sup']])} {named['e']}"
        case "acc":
            return rf"\{_ACCENTS.get(setting('chr', '^'), 'hat')}{{{named['e']}}}"
        case "d":
            inner = setting("sepChr", "|").join(rows)
            return _fenced(setting("begChr", "("), inner, setting("endChr", ")"))
        case "m" | "eqArr":
            return _matrix(rows)
        case "mr":
            return " & ".join(rows)
    return "".join(text for _, text in parts)


def _grouped(base: str) -> str:
    return base if re.fullmatch(r"[\w.]+|.|\([^()]*\)", base) else f"{{{base}}}"


def _in_a_row(parts: Iterable[str]) -> str:
    """Two numbers in a row, as in a mixed fraction's parts, must not become one."""
    text = ""
    for part in parts:
        is_word = part[:1].isalpha() and re.search(r"[a-z]{2}$", text[-2:])
        text += f" {part}" if is_word or (text[-1:].isdigit() and part[:1].isdigit()) else part
    return text


def _pairs(scripts: list[str]) -> str:
    return "".join(f"{'_^'[at % 2]}{{{text}}}" for at, text in enumerate(scripts) if text)


def _fenced(opening: str, inner: str, closing: str) -> str:
    return opening.translate(_ESCAPES) + inner + closing.translate(_ESCAPES)


def _matrix(rows: list[str]) -> str:
    return r"\begin{matrix}" + r" \\ ".join(rows) + r"\end{matrix}"
