"""Letters in the Symbol and Wingdings fonts, which stand at the codes of other letters."""

from synth.core.errors import require


def in_font(text: str, font: str) -> str:
    """What `text` shows in `font`. Office stores a symbol at its code, or 0xF000 above that."""
    table = require("mammoth.docx.dingbats", "clean").dingbats
    if (font, ord("a")) not in table:
        return text
    codes = (code - 0xF000 if 0xF000 <= code <= 0xF0FF else code for code in map(ord, text))
    shown = "".join(chr(table.get((font, code), code)) for code in codes)
    return "\N{MICRO SIGN}" if shown == "\N{GREEK SMALL LETTER MU}" else shown  # as in µg
