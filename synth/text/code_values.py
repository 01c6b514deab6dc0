"""Tells a piece of code from the personal detail or secret that it looks like.

Only what is evidently code, or a sample, is named so. In doubt, a value is real.
"""

import re

_USUAL_ENDING = re.compile(r"\.(?:[a-z]{2}|com|org|net|edu|gov|mil|int|info|biz|name)\Z", re.I)
_STAND_IN = re.compile(r"^(?:foo|bar|test|john[._]?doe|jane[._]?doe)@|@(?:foo|bar|domain|host)\.")
_LOGIN = re.compile(r"\b(?:ssh|scp|sftp|rsync|ssh-copy-id|mosh) |://[^\s/]*\Z")
_SAMPLE_KEY = re.compile(r"(?i)example|x{6}|0{8}|your|fake|dummy|placeholder|change_?me|12345678")
_WORDS = re.compile(r"(?:[a-z]{1,15}\d{0,3}|[A-Z]{1,15}\d{0,3}|\d{1,4})(?:[-_/]|\Z)")
_BEFORE_A_LITERAL = re.compile(r"""(?:[=(\[*+-] ?|[\d\]], |\w"?: |return )\Z""", re.A)
_SAYS_WHOSE = re.compile(
    r"(?i)mail|from|to:|user|owner|author|contact|tel|phone|mobile|cell|fax|call|sms"
    r"|card|pan\b|\bcc|id_?n"
)


def is_only_code(kind: str, value: str, before: str, after: str) -> bool:
    """For a detail found in code. `before` is the start of its line, and `after` what follows."""
    if kind == "email":
        if _LOGIN.search(before):  # a user at a host, unless that "user" is a password
            return not before.endswith(":") or _is_made_of_words(value.partition("@")[0])
        is_operand = _BEFORE_A_LITERAL.search(before) and not _SAYS_WHOSE.search(before)
        is_product = after in ("(", "[") or (is_operand and not _USUAL_ENDING.search(value))
        return bool(is_product or _STAND_IN.search(value))
    if kind == "api_key":
        is_pem = value.startswith("-----")  # long enough to hold any word by chance
        return not is_pem and (bool(_SAMPLE_KEY.search(value)) or _is_made_of_words(value))
    if kind == "bank_card" and len(set(filter(str.isdigit, value))) <= 3:
        return True  # a payment service's number for tests, such as 4242 4242 4242 4242
    is_literal = value.lstrip("+").isdigit() and _BEFORE_A_LITERAL.search(before)
    is_unnamed = before.isascii() and not _SAYS_WHOSE.search(before)
    return kind in ("phone", "bank_card") and bool(is_literal) and is_unnamed


def _is_made_of_words(value: str) -> bool:
    position = 0
    while position < len(value) and (word := _WORDS.match(value, position)):
        position = word.end()
    return position == len(value)
