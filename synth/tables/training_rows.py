"""A table question as an example with a reason, which is how Jellyfish's data was made."""

from typing import Any

from synth.core.records import Example, Message, Meta, Reject
from synth.llm.runner.work import Work


async def training_row(
    step: str, case: dict[str, Any], answer: object, reason: str, work: Work
) -> Example | None:
    """None if the model gives no whole reason. The row has no worked examples."""
    shown: dict[str, Any] = {"step": step, "case": case, "answer": answer}
    try:
        reason = reason or await work.ask("reason", max_tokens=160, temperature=0, **shown)
    except Reject:
        return None
    system, *_, asked, answered, _ = work.setting.render("reason", work.lang, shown)
    wanted = work.setting.render("with_reason", work.lang, {})[-1]["content"]
    turns = [
        Message(role="system", content=f"{system['content']}\n{wanted}"),
        Message(**asked),
        Message(role="assistant", content=f"{answered['content']}\n{reason}"),
    ]
    meta = Meta(lang=work.lang, strategy=f"table-{step}", model=work.setting.model_name())
    return Example(messages=turns, meta=meta)
