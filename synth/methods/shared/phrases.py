"""The fixed phrases that a method writes into its rows, in a language that has no profile."""

from synth.llm.runner.work import Work
from synth.text.languages import LANGUAGES


async def phrase_in_language(text: str, work: Work) -> str:
    """`text` in the work's language. The journal makes it one request for the whole run."""
    if work.lang in LANGUAGES:
        return text
    return str(await work.ask("shape/translate", text=text, temperature=0, max_tokens=200))
