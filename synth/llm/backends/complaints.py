"""A server's error in place of a reply. Probes decide whose fault it is, and not its wording."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from synth.llm.request import Reply, Request, Transient

_FAILURES = {
    "too_long": r"context.{0,12}(length|size|window)|too (long|large)|max_model_len|input length"
    r"|[超过]长|长度",
    "refused": r"content.{0,12}(filter|policy)|moderat|safety|inappropriate|data_inspection|risk"
    r"|敏感|违规|不安全",
}
FEATURE_WORDS = {
    "schema": r"response_format|schema|grammar|structured",
    "tools": r"tool|function",
    "images": r"image|vision|multi-?modal",
    "scored": r"prompt_logprobs|continue_final_message|add_generation_prompt",
}


@dataclass(eq=False)
class Complaint(Transient):
    """`status` is HTTP's: 0 without a response, and 200 for a reply that cannot be used."""

    text: str = ""
    status: int = 0
    code: str = ""
    billed: Reply | None = None
    may_pass: bool = True  # with time alone

    def __str__(self) -> str:
        return self.text if self.status in (0, 200) else f"{self.status}: {self.text}"

    @classmethod
    def of(cls, status: int, payload: Any, request: Request | None = None) -> "Complaint":
        """From an error's body. Gemini puts it in a list, and OpenRouter behind status 200."""
        error = payload[0] if isinstance(payload, list) and payload else payload
        error = error.get("error") or error if isinstance(error, dict) else error
        fields = error if isinstance(error, dict) else {}
        text, code = str(fields.get("message") or error), str(fields.get("code") or "")
        if status == 200:
            status = 400
            with suppress(ValueError):
                status = int(code) if 400 <= int(code) < 600 else status
        may_pass = status in (408, 409, 429) or status >= 500
        if status in (500, 501) and request and _says_unsupported(text, request):
            may_pass = False
        return cls(text=text, status=status, code=code, may_pass=may_pass, throttled=status == 429)

    def kind(self) -> str | None:
        """The `Reply.finish` that its wording suggests: "too_long", "refused" or None."""
        return next((k for k, cue in _FAILURES.items() if re.search(cue, self.text, re.I)), None)

    def against_row(self) -> Reply:
        return Reply(finish=self.kind() or "failed", error=self.text)


def _says_unsupported(text: str, request: Request) -> bool:
    """llama.cpp gives a missing feature the status of a passing fault."""
    named = {name for name in request.extras() if re.search(FEATURE_WORDS[name], text, re.I)}
    return "schema" in named or bool(named and re.search("support|requires", text, re.I))
