"""Finds where a short reference stands in a reply: in full, reworded or shortened."""

from collections.abc import Iterator

from synth.checks.scorers.reading import Reading, Span, cue, plain_text
from synth.checks.scorers.text_words import Word, key_words, plain_forms, words_of

_LEAST_CHARACTERS = 5  # of Chinese, to be found apart: 北 and 京 may belong to other words


class Places:
    """For one reply to one question."""

    def __init__(self, reply: str, question: str) -> None:
        self.reading = Reading(reply, question, plain_forms)
        self.said = words_of(self.reading.text)
        self.asked = {word.stem for word in words_of(plain_forms(plain_text(question)))}

    def key_of(self, phrase: list[Word]) -> list[Word]:
        """The words that make a phrase the answer: no stop words, and none of the question's."""
        if phrase[-1].stem == "a":  # in "vitamin A", it is no article
            return phrase
        key = key_words(phrase) or phrase
        new = [word for word in key if word.stem not in self.asked]
        is_slight = 2 * len(new) < len(key) and all(word.sort == "word" for word in new)
        return key if is_slight else new

    def of(self, text: str) -> list[Span]:
        """The places of the fullest form that the reply has. `text` is in its `plain_forms`."""
        phrase = words_of(text)
        key = self.key_of(phrase)
        trimmed = [
            x for x in phrase if x in key or not x.is_stop or x not in (phrase[0], phrase[-1])
        ]
        return (
            self._word_for_word(phrase)
            or self._word_for_word(trimmed)
            or self._together(key, reach=2 * len(phrase) + 2)
            or self._abbreviated(phrase)
            or next(filter(None, (self._alone(x, key) for x in self._short_forms(text, key))), [])
        )

    def _word_for_word(self, phrase: list[Word]) -> list[Span]:
        """Spaces and hyphens aside, but for those between digits."""
        wanted, places = "".join(word.stem for word in phrase), []
        most = len(phrase) + (not wanted.isdigit())
        for at, first in enumerate(self.said):
            if not wanted.startswith(first.stem):
                continue
            joined = ""
            for word in self.said[at : at + most]:
                if (joined := joined + word.stem) == wanted:
                    places.append(Span(first.start, word.end))
        return places

    def _together(self, key: list[Word], reach: int) -> list[Span]:
        """Where all key words stand within `reach` words of one sentence, in any order or form."""
        if any(word.sort == "han" for word in key) and len(key) < _LEAST_CHARACTERS:
            return []
        hits = [(at, x) for at, x in enumerate(self.said) if any(map(x.is_like, key))]
        is_figure = any(word.sort in ("name", "month", "number") for word in key[1:])
        reach = len(key) + 2 if is_figure else reach  # "May 4, 1990 and June 7" has no "May 7"
        places = []
        for first, (at, word) in enumerate(hits):
            sentence = self.reading.sentence_of(word)
            near = [
                x for n, x in hits[first : first + reach] if n < at + reach and sentence.holds(x)
            ]
            if all(any(map(wanted.is_like, near)) for wanted in key):
                places.append(Span(word.start, near[-1].end))
        return places

    def _abbreviated(self, phrase: list[Word]) -> list[Span]:
        """Where a name of several words stands as its initials."""
        initials = "".join(x.stem[0] for x in key_words(phrase) if x.sort == "name")
        if len(initials) < 2 or initials in self.asked or self._asks("<asks_who>"):
            return []
        found = (x for x in self.said if x.stem == initials and self.reading[x].isupper())
        return [Span(x.start, x.end) for x in found]

    def _short_forms(self, text: str, key: list[Word]) -> Iterator[list[Word]]:
        """The key without a part that people leave out."""
        sorts = {word.sort for word in key}
        if sorts == {"name"}:
            if self._asks("<asks_who>"):  # a middle name, or all but the surname
                yield from ([key[0], key[-1]], key[-2:], key[-1:])
            if "," in text:  # a town's country
                yield key_words(words_of(text.partition(",")[0]))
        elif "·" in text:
            yield words_of(text.rpartition("·")[2])
        elif "month" in sorts:
            year = [x for x in key if x.sort == "number" and len(x.stem) == 4]
            if year and not self._asks("<asks_day>"):
                yield from ([x for x in key if x.sort == "month"] + year, year)
        elif key[0].sort == "word" and len(key) > 2:
            yield key[1:]

    def _alone(self, form: list[Word], key: list[Word]) -> list[Span]:
        """Where a short form stands with nothing in place of what it leaves out."""
        initials = "".join(word.stem[0] for word in key)
        said = [
            x
            for x in self.said
            if not (x.sort == "name" and len(x.stem) < 3 and x.stem in initials)
        ]
        places = []
        for at in range(len(said) - len(form) + 1 if form else 0):
            found = said[at : at + len(form)]
            if all(map(Word.is_like, found, form)):
                beside = said[max(at - 1, 0) : at] + said[at + len(form) :][:1]
                if not any(self._displaces(word, found) for word in beside):
                    places.append(Span(found[0].start, found[-1].end))
        return places

    def _displaces(self, word: Word, found: list[Word]) -> bool:
        """Whether a word beside a short form makes it another name, date or thing."""
        is_before, text = word.start < found[0].start, self.reading.text
        gap = text[word.end : found[0].start] if is_before else text[found[-1].end : word.start]
        if word.is_stop or word.stem in self.asked or gap.strip(" ,.·-"):
            return False
        if found[0].sort == "word":
            return is_before and gap == " "
        if found[-1].sort == "number":
            return is_before and word.sort in ("number", "month")
        return gap == "·" or (word.sort == "name" and (is_before or "." not in gap))

    def _asks(self, template: str) -> bool:
        return bool(cue(template).search(self.reading.question))
