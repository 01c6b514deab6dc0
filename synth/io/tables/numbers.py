"""Numbers as people and spreadsheets write them: 4,9 and 1.234,5 and 85%."""

import math
import re
import unicodedata
from contextlib import suppress
from typing import Any

_WRITTEN = {
    mark: re.compile(
        rf"([-+]?(?:[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|\d*))"
        rf"(?:[{mark}](\d+))?(e[-+]?\d+)? ?(%?)"
    )
    for mark, other in (".,", ",.")
}


def readings(value: Any) -> dict[str, float]:
    """The value's number under each decimal mark, "." or ",", that it can have. 1,234 has both."""
    if not isinstance(value, str):
        with suppress(TypeError, ValueError, OverflowError):
            if math.isfinite(number := float(value)):
                return {".": number, ",": number}
        return {}
    text = unicodedata.normalize("NFKC", value).strip().lower().replace("−", "-")
    found = {}
    for mark, pattern in _WRITTEN.items():
        if match := pattern.fullmatch(text.removesuffix(".")):
            whole, decimals, power, percent = match.groups("")
            digits = re.sub(r"[^-+\d]", "", whole)
            with suppress(ValueError):
                if math.isfinite(number := float(f"{digits}.{decimals}{power}")):
                    found[mark] = number / 100 if percent else number
    return found
