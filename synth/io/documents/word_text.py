"""The text of a Word paragraph as a reader sees it, with tracked changes accepted."""

import re
from collections.abc import Iterator
from typing import Any

from synth.io.documents import formulas
from synth.io.documents.formulas import OFFICE_SCRIPTS, Piece, Script, joined, local_name
from synth.io.documents.symbols import in_font

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
UNREAD_FORMULA = "[formula]"
_LEAST_LIFT = 6  # in half points; less only lines text up
_FIXED_WIDTH = re.compile(r"(?i)consol|courier|mono\b|menlo|monaco|\bcode\b|typewriter|fixedsys")
_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_UNSEEN = ("del", "moveFrom", "Fallback", "rt", "pPr", "rPr")  # `rt` is a pronunciation guide


class WordText:
    def __init__(self, styles: dict[str, Any], notes: dict[tuple[str, str], Any]) -> None:
        """`styles` are elements by id, and `notes` by kind and id."""
        self._styles, self._notes = styles, notes
        self._inherited: dict[str | None, dict[str, Any]] = {}
        self._due: list[str] = []
        self._count = 0

    def of(self, paragraph: Any) -> str:
        return joined(list(self._pieces(paragraph, {}))).strip()

    def verbatim(self, paragraph: Any) -> str:
        """With its indent, as a line of code needs."""
        return "".join(text for text, _ in self._pieces(paragraph, {})).replace("\xa0", " ")

    def has_text(self, node: Any) -> bool:
        return (
            any((x.text or "").strip() for x in node.iter(f"{W}t"))
            or node.find(".//{*}oMath") is not None
        )

    def is_fixed_width(self, paragraph: Any) -> bool:
        """Whether all of its text is in a font such as Consolas."""
        inherited = self._of_style(paragraph.find(f"{W}pPr/{W}pStyle"))
        runs = (run for run in paragraph.iter(f"{W}r") if self.has_text(run))
        fonts = (self._of_run(run, inherited).get("rFonts") for run in runs)
        is_formula = paragraph.find(".//{*}oMath") is not None
        return not is_formula and all(
            x is not None and _FIXED_WIDTH.search(x.get(f"{W}ascii", "")) for x in fonts
        )

    def due_notes(self) -> list[str]:
        """The footnotes and endnotes that the text has referred to since the last call."""
        due, self._due = self._due, []
        return due

    def _pieces(self, node: Any, format: dict[str, Any]) -> Iterator[Piece]:
        name = local_name(node)
        if name == "p":
            format = self._of_style(node.find(f"{W}pPr/{W}pStyle"))
        elif name == "r":
            format = self._of_run(node, format)
            if any(_is_on(format.get(x)) for x in ("vanish", "strike", "dstrike")):
                return
        if name == "t":
            fonts = format.get("rFonts")
            font = "" if fonts is None else fonts.get(f"{W}ascii", "")
            yield in_font(node.text or "", font) if font else node.text or "", _script(format)
        elif name == "sym":
            char = chr(int(node.get(f"{W}char", "20"), 16))
            yield in_font(char, node.get(f"{W}font", "")), _script(format)
        elif name in _MARKS:
            yield _MARKS[name], None
        elif name in ("footnoteReference", "endnoteReference"):
            yield self._note(name.removesuffix("Reference"), node.get(f"{W}id")), None
        elif name == "oMath":
            latex = formulas.from_omml(node, lambda r: "".join(x for x, _ in self._pieces(r, {})))
            yield formulas.delimited(latex, local_name(node.getparent()) == "oMathPara"), None
        elif _is_unreadable_formula(node, name):
            yield UNREAD_FORMULA, None
        elif name not in _UNSEEN:
            for child in node:
                gap = "\n" if local_name(child) == "p" else ""  # around a text box's paragraphs
                yield from [(gap, None), *self._pieces(child, format), (gap, None)]

    def _note(self, kind: str, id: str) -> str:
        if (note := self._notes.pop((kind, id), None)) is None:
            return ""
        self._count += 1
        mark = f"[^{self._count}]"
        self._due.append(f"{mark}: " + " ".join(map(self.of, note.iter(f"{W}p"))))
        return mark

    def _of_run(self, run: Any, format: dict[str, Any]) -> dict[str, Any]:
        if (own := run.find(f"{W}rPr")) is None:
            return format
        return format | self._of_style(own.find(f"{W}rStyle")) | {local_name(x): x for x in own}

    def _of_style(self, reference: Any) -> dict[str, Any]:
        id = None if reference is None else reference.get(f"{W}val")
        if id not in self._inherited:
            self._inherited[id] = {}  # a style may be based on itself
            if (style := self._styles.get(id or "")) is not None:
                own = {local_name(x): x for x in style.iterfind(f"{W}rPr/*")}
                self._inherited[id] = self._of_style(style.find(f"{W}basedOn")) | own
        return self._inherited[id]


def _is_on(setting: Any) -> bool:
    return setting is not None and setting.get(f"{W}val") not in ("0", "false", "off")


def _script(format: dict[str, Any]) -> Script | None:
    if (setting := format.get("vertAlign")) is not None:
        return OFFICE_SCRIPTS.get(setting.get(f"{W}val"))
    lift = "" if (moved := format.get("position")) is None else moved.get(f"{W}val", "")
    if lift.removeprefix("-").isdecimal() and abs(int(lift)) >= _LEAST_LIFT:
        return "_" if lift.startswith("-") else "^"
    return None


def _is_unreadable_formula(node: Any, name: str) -> bool:
    """Equation Editor's and MathType's objects, and EQ fields."""
    if name == "OLEObject":
        return bool(node.get("ProgID", "").startswith("Equation"))
    code = node.text if name == "instrText" else node.get(f"{W}instr")
    return (code or "").lstrip().upper().startswith("EQ ")
