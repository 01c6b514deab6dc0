"""Tells the contact details that an organisation publishes from those of a person.

The value itself decides if it can, then the words around it. In doubt, it is a person's.
"""

import re
from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from synth.text.languages import LANGUAGES, every_language, profile

# Reserved for examples (RFC 2606), or the usual stand-ins of a manual.
_SAMPLE_EMAIL = re.compile(
    r".*[@.](?:example\.(?:com|org|net)|(?:your|my)-?(?:domain|company)\.\w+|example|test|invalid)"
    r"|(?:you|your[._-]?(?:name|e?mail|user\w*)|user(?:name)?|name|sender|recipient|someone"
    r"|first(?:name)?[._]last(?:name)?)@.*"
)
# Free and shared-cost lines, which no person has: North America, China, Britain, Germany and
# others, Australia.
_NOBODYS_PHONE = re.compile(
    r"(?:\+?1)?8(?:00|33|44|55|66|77|88)\d{7}|(?:\+?86)?[48]00\d{7}"
    r"|(?:00?|\+(?:4[1349]|3[1-49])0?)80[08]\d{6,8}|\+440?(?:3[0347]|8[47])\d{8}|1[38]00\d{6}"
)
_MOBILE = re.compile(
    r"(?:(?:\+|00)?86)?1[3-9]\d{9}|(?:\+440?|0)7\d{9}|\+490?1[5-7]\d+|\+330?[67]\d+|\+610?4\d+"
    r"|(?:\+886|0)9\d{8}|\+91[6-9]\d{9}|\+852[569]\d{7}"
)
_PUBLIC_RESOLVERS = frozenset(
    (
        *("8.8.8.8", "8.8.4.4", "1.1.1.1", "1.0.0.1", "9.9.9.9", "208.67.222.222"),
        *("208.67.220.220", "114.114.114.114", "114.114.115.115", "223.5.5.5", "223.6.6.6"),
        *("119.29.29.29", "180.76.76.76", "2001:4860:4860::8888", "2001:4860:4860::8844"),
        "2606:4700:4700::1111",
    )
)
_STATEMENT_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\b[A-Z][a-z]{2})[.!?](?=\s)|[。！？]|\n\n|\n(?=[|#])"
)
_FULL_NAME = re.compile(r"[a-z]+[._][a-z]{2,}\d*")
_NEAR = 200  # characters of a value's own sentence, on either side
_ABOVE = 1500  # characters in which its heading, or its table's header, is looked for
_LISTED = 40  # characters between the values of one list


class _Wording(BaseModel):
    """profiles/<code>/contacts.toml, where each entry is explained."""

    mailboxes: frozenset[str]
    not_names: frozenset[str]
    label: re.Pattern[str]
    field: re.Pattern[str]
    invitation: re.Pattern[str]
    organisation: re.Pattern[str]
    person: re.Pattern[str]
    asker: re.Pattern[str]
    name: re.Pattern[str]
    street_address: re.Pattern[str]
    setting: re.Pattern[str]


_wordings = every_language("contacts", _Wording)


def published(text: str, details: Iterable[tuple[str, int, int]]) -> Iterator[bool]:
    """For each (kind, start, end) in order, whether it is an organisation's, or nobody's."""
    last_end, last_verdict = -_LISTED, False
    for kind, start, end in details:
        value = text[start:end].lower()
        is_listed = start - last_end < _LISTED and "\n|" not in text[max(last_end, 0) : start]
        inherited = last_verdict if is_listed else None  # a table's rows are each about another
        if kind == "email":
            verdict = _is_published_email(value, text, start, inherited)
        elif kind == "phone":
            verdict = _is_published_phone(text, start, end, inherited)
        elif kind == "ip_address":
            before = text[max(start - 80, 0) : start]
            verdict = (
                value in _PUBLIC_RESOLVERS
                or any(wording.setting.search(before) for wording in _wordings())
                or bool(inherited and text[last_end:start].strip() in (",", "、", "/", "and", "和"))
            )
        else:
            verdict = False
        yield verdict
        last_end, last_verdict = end, verdict


def _is_published_email(address: str, text: str, start: int, inherited: bool | None) -> bool:
    if _SAMPLE_EMAIL.fullmatch(address):
        return True
    mailbox, _, domain = address.partition("@")
    mailbox = mailbox.partition("+")[0]
    first, *others = re.findall(r"[^\W\d_]+", mailbox) or [""]
    if _is_role(first) or ("." not in mailbox and any(map(_is_role, others))):
        return True
    if _FULL_NAME.fullmatch(mailbox):  # eu.support is none, and in anna.press Press is a surname
        return others[0] in ("support", "help", "helpdesk", "service", "team")
    if _is_labelled(text, start):
        return True
    before = text[max(start - _NEAR, 0) : start]
    if _speaks_of_organisation(_STATEMENT_END.split(before)[-1]) is False:
        return False
    # A mailbox named for its firm, or for what the text is about: parcels@, by "a parcel".
    around = text[max(start - _ABOVE, 0) : start + _ABOVE]
    topic = rf"\b(?i:an?|the|your|our) (?:\w+ )?{re.escape(mailbox.removesuffix('s'))}s?\b(?!@)"
    if domain.startswith(f"{mailbox}.") or (len(mailbox) > 4 and re.search(topic, around)):
        return True
    return bool(inherited) and any(wording.field.search(before) for wording in _wordings())


def _is_role(word: str) -> bool:
    ends = ("support", "service", "sales", "helpdesk", "team")  # techsupport, uksales
    return word.endswith(ends) or any(word in wording.mailboxes for wording in _wordings())


def _is_labelled(text: str, start: int) -> bool:
    """Whether a label such as "hotline" stands directly before, and is not a person's title."""
    before = text[max(start - 80, 0) : start]
    for wording in _wordings():
        if label := wording.label.search(before):
            line = _STATEMENT_END.split(before[: label.start()])[-1].rpartition("\n")[2]
            is_set_off = line.rstrip().endswith((",", "(", "（", "|", "-", "'s", "’s"))
            return not (is_set_off and _has_name(line))
    return False


def _is_published_phone(text: str, start: int, end: int, inherited: bool | None) -> bool:
    digits = re.sub(r"[^\d+]", "", text[start:end])
    if _NOBODYS_PHONE.fullmatch(digits) or _is_labelled(text, start):
        return True
    if _MOBILE.fullmatch(digits):
        return False
    before = _STATEMENT_END.split(text[max(start - _NEAR, 0) : start])[-1]
    after = _STATEMENT_END.split(text[end : end + _NEAR])[0].partition("\n")[0]
    above = text[max(start - _ABOVE, 0) : start - len(before)].split("\n")
    labels = [line for line in above if _is_label(line, in_table="|" in before)]
    own = before + " " + re.split("[;；@]", after)[0]
    if (verdict := _speaks_of_organisation(own)) is not None:
        return verdict
    if inherited is not None:
        return inherited
    is_invited = any(wording.invitation.search(before) for wording in _wordings())
    paragraph = text[max(start - _NEAR, 0) : start - len(before)].rpartition("\n\n")[2]
    # The other rows of a table are about others, and a heading's capitals need be no name.
    for line in ["" if "|" in before else paragraph, *reversed(labels[-3:])]:
        verdict = _speaks_of_organisation(line)
        if verdict is not None and not (is_invited and line.startswith("#")):
            return verdict
    return is_invited


def _is_label(line: str, in_table: bool) -> bool:
    """Whether a line says what comes below it: a heading, a question, or a table's header."""
    line = line.strip()
    if line.startswith("|"):
        return in_table and not re.search(r"\d|---", line)
    return 0 < len(line) < 100 and not line.endswith((".", "。")) and not re.search(r"\d{4}", line)


def _speaks_of_organisation(text: str) -> bool | None:
    """False if the text speaks of a person, and None if of neither."""
    if text.rstrip(" *").endswith(("?", "？")):  # "How do I reach support?"
        for wording in _wordings():
            text = wording.asker.sub("", text)
    if _has_name(text) or any(wording.person.search(text) for wording in _wordings()):
        return False
    return any(wording.organisation.search(text) for wording in _wordings()) or None


def _has_name(text: str) -> bool:
    for code, wording in zip(LANGUAGES, _wordings(), strict=True):
        common = wording.not_names | profile(code).stop_words
        for found in wording.name.finditer(wording.street_address.sub(",", text)):
            words = found[found.lastindex or 0].lower().split()
            if not any(word in common or wording.organisation.search(word) for word in words):
                return True
    return False
