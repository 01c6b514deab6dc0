"""Finds and replaces personal data and secrets, in text of any language.

Patterns use ASCII classes, because `\\b` sees no boundary between a Han character and a digit.
"""

import ipaddress
import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from datetime import date
from functools import cache
from itertools import compress
from string import digits
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel

from synth.text.blocks import code_spans
from synth.text.code_values import is_only_code
from synth.text.contacts import published
from synth.text.edits import edited
from synth.text.languages import every_language

Kind = Literal["email", "phone", "ip_address", "id_number", "bank_card", "iban", "api_key"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Found(NamedTuple):
    kind: Kind
    start: int
    end: int


def find_details(text: str) -> list[Found]:
    """Every address, number and key, whoever it belongs to. In order, never overlapping."""
    found, position = [], 0
    for match in sorted(_candidates(_narrow(text)), key=lambda match: (match.start, -match.end)):
        if match.start >= position:
            position = match.end
            found.append(match)
    return found


def find_pii(text: str, kinds: Collection[str] = KINDS, allow: Collection[str] = ()) -> list[Found]:
    """The details that are personal or secret. `allow` holds values, or domains as `@acme.com`.

    One that the text publishes in one place, such as a hotline, is published in all.
    """
    if not (details := _not_code(text, find_details(text))):
        return []
    values = [_plain(text[start:end]) for _, start, end in details]
    public = set(compress(values, published(_narrow(text), details)))
    return [
        found
        for found, value in zip(details, values, strict=True)
        if found.kind in kinds and value not in public and not _allowed(value, allow)
    ]


def _not_code(text: str, details: list[Found]) -> list[Found]:
    """The details less those in code that only look like one, such as `x@w.transpose()`."""
    spans = code_spans(text, inline=True, indented=False) if details else []

    def is_code(found: Found) -> bool:
        at = bisect_right(spans, (found.start, len(text))) - 1
        if at < 0 or found.start >= spans[at][1]:
            return False
        before = text[max(spans[at][0], found.start - 200) : found.start].rpartition("\n")[2]
        return is_only_code(
            found.kind, text[found.start : found.end], before, text[found.end : found.end + 1]
        )

    return [found for found in details if not is_code(found)]


def published_details(text: str) -> list[str]:
    """The addresses and numbers in `text` that are an organisation's, or nobody's."""
    details = find_details(text)
    return [text[a:b] for _, a, b in compress(details, published(_narrow(text), details))]


def replace_pii(text: str, kinds: Collection[str] = KINDS, allow: Collection[str] = ()) -> str:
    """Put a placeholder such as [EMAIL] in the place of each match."""
    found = find_pii(text, kinds, allow)
    return edited(text, ((start, end, f"[{kind.upper()}]") for kind, start, end in found))


def blotted(text: str) -> str:
    """The text with a dot for each character of every detail, published or not."""
    return edited(text, ((start, end, "•" * (end - start)) for _, start, end in find_details(text)))


# Full-width forms and look-alike dashes and spaces, each folded to one character.
_NARROW = {ord(char) + 0xFEE0: char for char in map(chr, range(33, 127)) if char not in ",;:!?"}
_NARROW |= dict.fromkeys(range(0x2010, 0x2014), "-") | dict.fromkeys((0xA0, 0x202F, 0x3000), " ")
_WIDE = re.compile(f"[{''.join(map(chr, _NARROW))}]+")

_EMAIL = re.compile(
    r"(?<![\wÀ-ž.%+-])(?!git@)(?:[od]')?[\wÀ-ž.%+-]{1,64}@(?:[a-z\d-]{1,63}\.){1,8}"
    r"[a-z]{2,24}(?![a-z])",
    re.A | re.I,
)
# Names of files, systemd units and packages, which only look like addresses.
_NOT_A_DOMAIN = re.compile(
    r"\.(?:png|jpe?g|gif|svg|webp|avif|ico|js|css|json|ya?ml|toml|conf|txt|log|tgz|gz|patch"
    r"|service|socket|timer|target|mount|automount|slice|scope|path|device|swap)\Z"
    r"|@\d+\.(?:\d+\.|x)",
    re.I,
)
_IBAN_LENGTHS = {  # ISO 13616
    country: int(length)
    for length, countries in re.findall(
        r"(\d+)(\D+)",
        """15 NO  16 BE  18 DK FI FK FO GL NL SD  19 MK SI  20 AT BA EE KZ LT LU MN XK
        21 CH HR LI LV  22 BG BH CR DE GB GE IE ME RS VA  23 AE GI IL IQ OM SO TL
        24 AD CZ ES MD PK RO SA SE SK TN VG  25 LY PT ST  26 IS TR  27 BI DJ FR GR IT MC MR SM
        28 AL AZ BY CY DO GT HN HU LB NI PL SV  29 BR EG PS QA UA  30 JO KW MU YE  31 MT SC
        32 LC  33 RU""",
    )
    for country in countries.split()
}
_IBAN_START = re.compile(r"[0-9](?<=[A-Za-z]{2}[0-9])[0-9]")
_KEY = re.compile(
    r"""\b(?: (?:sk|[sr]k_live|[sr]k_test|gh[pousr]|github_pat|glpat|xox[abprs])[-_]
              (?=[\w-]{0,99}[A-Z\d])[\w-]{20,}
            | hf_[A-Za-z\d]{30,} | (?:AKIA|ASIA|LTAI|AKID)[A-Za-z\d]{16,} | AIza[\w-]{35}
            | eyJ[\w-]{10,999}\.eyJ[\w-]{10,}\.[\w-]{10,} )
      | (?i: (?:api|access|secret|app)[ _-]?key | secret | token | bearer ) ["']?\ ?[:=： ]\ ?["']?
        (?P<value> (?=[\w+/-]{0,99}\d) (?=[\w+/-]{0,99}[A-Za-z]) [\w+/-]{20,}+ =* ) (?![(]|\.\w)""",
    re.A | re.X,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\]+(?:-----END [A-Z ]+-----)?", re.A
)
_IPV6 = re.compile(r"(?<![\w:])[23][\da-f]{3}(?::[\da-f]{0,4}){2,7}(?![\w:])", re.A | re.I)
# Tried in order at each number; the first whose check passes wins.
_NUMBERS: dict[Kind, str] = {
    "id_number": r"[1-8]\d{5}\ ?\d{8}\ ?\d{3}[\dXx] | (?!000|666|9)\d{3}-(?!00)\d\d-\d{4}",
    "bank_card": r"""(?=[3-6]|2[2-7]) (?: \d{15,19} | \d{4}[ -]\d{6}[ -]\d{5}
        | \d{4}(?:[ -]\d{4}){3} (?:[ -]\d{3})? )""",
    "ip_address": r"\d{1,3}(?:\.\d{1,3}){3}",
    "phone": r"""(?:\(?(?:\+|00)?86\)?[ -]?)? 1[3-9]\d[ -]?\d{4}[ -]?\d{4}
        | (?:\+?1[ .-]?)? (?:\([2-9]\d\d\)[ -]?\d{3}[ .-] | [2-9]\d\d[.-]\d{3}[.-]) \d{4}
        | \+[1-9]\d{0,2} (?!\.\d{5}) [ .-]? (?:\(\d{1,4}\)[ .-]?)? \d (?:[ .-]?\d){6,9} \d{0,3}
        | (?:\(0[1-9]\d{1,3}\)\ ? | 0[1-9]\d{1,3}[ -]) (?:\d{3,4}[ -]?\d{4} | \d{6})
        | 400-\d{3,4}-\d{3,4} | 400\d-\d{3}-\d{3} | 400\ \d{3}\ \d{4}""",
}
_NUMBER_END = r"(?![A-Za-wyz\d]|[.-]\d)"
_PATTERNS = {kind: re.compile(f"(?:{p}){_NUMBER_END}", re.A | re.X) for kind, p in _NUMBERS.items()}
_ANY_PHONE = re.compile(
    r"(?!(?:19|20)\d\d(?:-(?:19|20)\d\d|[.-]\d\d?[.-]\d\d?)\b|\d+\.\d+(?![.\d]))"  # years, dates
    rf"(?:\(\d{{2,4}}\) ?)?\d(?:[ .-]?\d){{6,11}}{_NUMBER_END}",
    re.A,
)
_NUMBER_START = re.compile(
    # A letter before a number makes it a code, unless it ends a label for a way to call.
    r"(?:(?<![a-z\d])|(?<=\btel)|(?<=\b[wv]x))(?<!\d[.-])(?<!\+)(?=\(?\+?\d).",
    re.A | re.I,
)
_DIGIT_RUN = re.compile(r"[0-9][0-9 ().-]{5,}[0-9]")
_TABLE = re.compile(r"(?:^\|.*\n?){2,}", re.M)
_ROW, _CELL = re.compile(r".+"), re.compile(r"(?<=\|)(?:\\\||[^|])*")
# A text's shape has a "w" for each character that a key may have. A literal is quick to find in it.
_SHAPES = bytes(b" w"[bool(re.match(rb"[\w+/.-]", bytes([code])))] for code in range(256))
_LONG_WORD = re.compile(b"w" * 20 + b"w*")
_COLON_RUN = re.compile(r":[0-9a-fA-F]{0,4}:[0-9a-fA-F:]*")


class _Cues(BaseModel):
    """Words beside a number that say what it is."""

    pii_cues: dict[str, str]


@cache
def _cue(name: str) -> re.Pattern[str]:
    cues = (language.pii_cues[name] for language in every_language("cleaning", _Cues)())
    return re.compile("|".join(f"(?:{cue})" for cue in cues), re.A | re.I)


def _candidates(text: str) -> Iterator[Found]:
    """Cheap scans pick the few places where the full patterns are worth trying."""
    if "@" in text:
        addresses = (x for x in _EMAIL.finditer(text) if not _NOT_A_DOMAIN.search(x[0]))
        yield from (Found("email", *address.span()) for address in addresses)
    shape = text.encode("ascii", "replace").translate(_SHAPES)
    any_digit = any(map(text.__contains__, digits))
    for check_digits in _IBAN_START.finditer(text) if any_digit else ():
        yield from _iban_at(text, check_digits.start() - 2)
    yield from (Found("api_key", *match.span()) for match in _PRIVATE_KEY.finditer(text))
    for word in _LONG_WORD.finditer(shape):
        for key in _KEY.finditer(text, max(word.start() - 20, 0), word.end() + 3):
            yield Found("api_key", *key.span("value" if key["value"] else 0))
    for run in _COLON_RUN.finditer(text):
        address = _IPV6.search(text, max(run.start() - 4, 0), run.end() + 1)
        if address and _is_public(address[0]):
            yield Found("ip_address", *address.span())
    for run in _DIGIT_RUN.finditer(text) if any_digit else ():
        for number in _NUMBER_START.finditer(text, max(run.start() - 2, 0), run.end()):
            yield from _number_at(text, number.start())
    if "|" in text:
        yield from _in_phone_columns(text)


def _in_phone_columns(text: str) -> Iterator[Found]:
    """Bare numbers in a Markdown table, which only their column's header shows to be phones."""
    for table in _TABLE.finditer(text):
        header, *rows = _ROW.finditer(text, *table.span())
        is_phone = [_cue("phone_before").search(x.strip(" *")) for x in _CELL.findall(header[0])]
        for row in rows if any(is_phone) else ():
            for cell in compress(_CELL.finditer(text, *row.span()), is_phone):
                numbers = _ANY_PHONE.finditer(text, *cell.span())
                yield from (Found("phone", *number.span()) for number in numbers)


def _iban_at(text: str, start: int) -> Iterator[Found]:
    """The IBAN that starts here, if it has its country's length and its MOD 97 check holds."""
    length = _IBAN_LENGTHS.get(text[start : start + 2].upper())
    shape = length and re.compile(rf"\w(?:[ \n.-]?\w){{{length - 1}}}(?!\w)", re.A)
    if shape and (match := shape.match(text, start)):
        code = re.sub(r"[\W_]", "", match[0])
        if int("".join(str(int(char, 36)) for char in code[4:] + code[:4])) % 97 == 1:
            yield Found("iban", *match.span())


def _number_at(text: str, start: int) -> Iterator[Found]:
    before = text[max(start - 50, 0) : start]
    patterns = list(_PATTERNS.items())
    if _cue("phone_before").search(before):
        patterns.append(("phone", _ANY_PHONE))
    for kind, pattern in patterns:
        match = pattern.match(text, start)
        if not match or _cue("other_before").search(before):
            continue
        value = match[0]
        if kind == "bank_card" and not _passes_luhn(value) and value[-4] in " -":
            value = value[:-4]  # the security code after a card number
        if _is_valid(kind, value, before) and not _cue("unit_after").match(text, match.end()):
            yield Found(kind, start, start + len(value))
            return


def _is_valid(kind: Kind, value: str, before: str) -> bool:
    if kind == "id_number":
        # With dashes it is a US social security number, which has no checksum.
        return "-" in value or _is_chinese_id(value.replace(" ", "").upper())
    if kind == "ip_address":
        # 5.2.1.3 is a clause or a version, unless the text speaks of a network.
        is_network = _cue("ip_before").search(before[-30:])
        is_plausible = max(map(int, value.split("."))) > 30 or is_network
        return (
            bool(is_plausible) and _is_public(value) and not _cue("version_before").search(before)
        )
    return kind != "bank_card" or _passes_luhn(value)


def _is_chinese_id(number: str) -> bool:
    """GB 11643: a date of birth, and an ISO 7064 MOD 11-2 check character."""
    try:
        born = date.fromisoformat(number[6:14])
    except ValueError:
        return False
    total = sum("0123456789X".index(char) << power for power, char in enumerate(number[::-1]))
    return 1900 <= born.year < 2100 and total % 11 == 1


def _passes_luhn(number: str) -> bool:
    digits = [int(char) for char in reversed(number) if char.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0


def _is_public(value: str) -> bool:
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        return False
    return address.is_global and not address.is_multicast


def _narrow(text: str) -> str:
    return text if text.isascii() else _WIDE.sub(lambda wide: wide[0].translate(_NARROW), text)


def _plain(value: str) -> str:
    return re.sub(r"[\s()+-]", "", value.translate(_NARROW).lower())


def _allowed(plain: str, allow: Collection[str]) -> bool:
    """Whether `allow` names the value. Case, separators and a country code do not matter."""
    for wanted in map(_plain, allow):
        if plain.isdigit() and wanted.isdigit():
            short, long = sorted((plain.lstrip("0"), wanted.lstrip("0")), key=len)
            if long.endswith(short) and len(long) - len(short) <= 3:
                return True
        elif plain == wanted or (wanted.startswith("@") and plain.endswith(wanted)):
            return True
    return False
