"""One row as examples: its columns become turns, and the others go to `meta.extra`."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import Any

import orjson
from pydantic import ValidationError

from synth.core.assets import SEEDS
from synth.core.extra import DESIRABLE, RANKED
from synth.core.input_log import note_input
from synth.core.records import MEDIA, Example, Message, Meta, Reject, Rejection, Role, digest
from synth.io.examples.choices import choice_row, is_choice_column, is_choice_list
from synth.io.examples.columns import Renames, fields_of, plain
from synth.io.examples.log_rows import logged_call
from synth.io.examples.logs import log_columns, refuse_failure, system_content, turns_in
from synth.io.examples.messages import ChatBuilder, is_wrapped_chat, paths, user_turn
from synth.io.examples.preferences import is_answer, is_flag, other_ending
from synth.io.examples.shapes import plain_rows
from synth.io.examples.turns import role_of, speaker_of
from synth.io.examples.values import (
    alternatives,
    decoded,
    listed,
    restored,
    stored_alternatives,
    text_of,
    truth,
)
from synth.io.sources.rows import Row
from synth.io.tables.table_reader import cell_text

_PROMPTS = {"messages", "instruction", "input"}
_GIVEN = ("input", "context", "question")  # after the instruction, in this order
_LOSS_MARKS = ("train", "loss", "weight")
_USED_AS_THEY_ARE = (  # by the verifiers, or as the row's name
    *("id", "tests", "testlist", "testcases", "entrypoint", "instructionidlist", "kwargs"),
    *("unanswerable", "isimpossible"),
)
_MEDIA_FIELDS = {f"{kind}s" for kind in MEDIA}
_ROLE = attrgetter("role")
_BUILT_IN = str(SEEDS)
_META_KEYS = Meta.model_fields.keys()
_LEFT_OUT = (
    "Columns left out of the turns: {}. To use one, add --columns input=NAME, or output=NAME."
)
_MARKED = (
    "Answers that these columns mark as bad are never trained as good ones: {}. If that is not "
    "what they mean, add --columns label= to ignore them."
)


def examples_of(
    row: Row, renames: Renames = (), is_test: bool = False
) -> list[Example | Rejection]:
    """A row's examples: one for each Self-Instruct instance or nested question, or else one."""
    if isinstance(row.data, str):
        return _examples({"instruction": row.data}, row, renames, is_test)
    try:
        call = logged_call(row.data, renames)
    except Reject as left_out:
        return [row.rejected(left_out.reason, left_out.detail)]
    except ValueError as error:
        return [row.rejected("malformed_row", str(error))]
    if len(unnested := plain_rows(call, row.source)) == 1:
        return _examples(unnested[0], row, renames, is_test)
    found = []
    for number, data in enumerate(unnested, 1):
        part = Row(data, row.source, f"{row.place}, question {number}")
        found += _examples(data, part, renames, is_test)
    return found


def _examples(
    data: dict[str, Any], row: Row, renames: Renames, is_test: bool
) -> list[Example | Rejection]:
    whole = _Columns.of(data, renames)
    if is_test and (labelled := _as_classification(whole)):
        whole = _Columns.of(data, labelled + renames)
    if _PROMPTS.isdisjoint(whole.values) and (logged := log_columns(data)):
        whole = _Columns.of(data, logged + renames)
    if _PROMPTS.isdisjoint(whole.values) and _PROMPTS.isdisjoint(fields_of(tuple(data), renames)):
        problem = (
            f"no column holds an instruction or messages (there are: {', '.join(data)[:200]}); "
            "name one with --columns instruction=NAME"
        )
        if "text" in whole.others:
            problem = f"it is a document, and only examples are taken here: {problem}"
        return [row.rejected("unknown_columns", problem)]
    try:
        if not (instances := whole.values.get("instances")):
            return [_example(whole, row, renames, is_test)]
        instances = list(map(decoded, listed(instances)))
        if not all(isinstance(instance, dict) for instance in instances):
            raise ValueError("an instance is not an object with an input and an output")
        parts = [whole.overlaid(_Columns.of(instance)) for instance in instances] or [whole]
        return [_example(columns, row, renames, is_test) for columns in parts]
    except ValidationError as error:
        first = error.errors()[0]
        return [row.rejected("malformed_row", f"{first['loc'][0]}: {first['msg']}")]
    except (ValueError, orjson.JSONEncodeError) as error:
        return [row.rejected("malformed_row", str(error))]


def _as_classification(columns: "_Columns") -> Renames:
    """In a test, a `label` with no answer or choices beside it is the answer to its `text`."""
    values = columns.values
    if "label" not in values or {"output", "messages"} & values.keys():
        return ()
    if any(is_choice_column(name) for name in columns.others) or not isinstance(
        values["label"], str | int
    ):
        return ()
    text = [x for x in columns.others if plain(x) == "text" and _PROMPTS.isdisjoint(values)]
    return (("output", columns.names["label"]), *(("instruction", name) for name in text))


@dataclass
class _Columns:
    values: dict[str, Any]  # by field
    names: dict[str, str]  # of the columns that they came from
    others: dict[str, Any]

    @classmethod
    def of(cls, data: dict[str, Any], renames: Renames = ()) -> "_Columns":
        # A table that mixes formats has every format's columns, most of them empty.
        filled = {key: x for key, x in data.items() if x is not None and x != "" and x == x}
        is_pair = "chosen" in filled and ("rejected" in filled or RANKED in filled)
        has_answer = is_pair and (RANKED in filled or not is_flag(filled["chosen"]))
        if has_answer and "output" not in dict(renames):
            renames += (("output", "chosen"),)  # before any other answer in the row
        names = fields_of(tuple(filled), renames)
        values = {field: filled.pop(key) for field, key in names.items()}
        return cls(values, names, filled)

    def overlaid(self, more: "_Columns") -> "_Columns":
        return _Columns(
            self.values | more.values, self.names | more.names, self.others | more.others
        )

    def text(self, field: str) -> str:
        return text_of(self.values.get(field), self.names.get(field, field))


def _example(columns: _Columns, row: Row, renames: Renames, is_test: bool) -> Example:
    value, chat, extra = columns.values, ChatBuilder(), dict(columns.others)
    left_out = [name for name in extra if name != RANKED]
    chat.is_padded = row.source.endswith(".parquet") and isinstance(
        value.get("output"), list | dict
    )
    if "tools" in value:
        chat.add_tools(value["tools"])
    if value.get("messages"):
        prompt_length, beside = _add_messages(chat, columns, extra, is_test)
        # Not "instruction" and "input": there they would pass for the user turn's two halves.
        for name in beside:
            extra[f"row_{name}"] = value[name]
            left_out.append(columns.names[name])
    else:
        if "history" in value:
            chat.extend(value["history"])
        _add_question(chat, columns, extra)
        prompt_length = len(chat.messages)
        if "output" in value or "reasoning" in value:
            _add_answer(chat, columns, extra, is_test)
    if "user" not in map(_ROLE, chat.messages):
        raise ValueError("it has no instruction or user turn")
    rejected = []
    if "rejected" in value:
        if is_answer(value["rejected"], columns.names.get("output") == "chosen") and not is_test:
            rejected = other_ending(chat, value["rejected"], prompt_length)
        elif value["rejected"] not in ([], {}):
            extra[columns.names["rejected"]] = value["rejected"]
    if "system" in value and chat.messages[0].role != "system":
        turns, chat.messages = chat.messages, []
        chat.add_value("system", system_content(value["system"]), columns.names["system"])
        chat.messages += turns
    elif "system" in value and cell_text(value["system"]) != chat.messages[0].content:
        extra["row_system"] = value["system"]
        left_out.append(columns.names["system"])
    chat.unpad()
    for name in ("short_answer", "passage", "reference"):
        if name in value:
            extra[name] = value[name]
    if "is_classification" in value:
        extra["is_classification"] = bool(truth(value["is_classification"]))
    if "label" in value and not _apply_label(chat, columns, extra, renames):
        left_out.append(columns.names["label"])
    own_id, meta = _origin(extra, row)
    files = {} if _MEDIA_FIELDS.isdisjoint(value) and not chat.media else _files(chat, value)
    example = Example(messages=chat.messages, tools=chat.tools, meta=meta, **files)
    example.id = own_id or digest(example.content())
    if rejected:
        example.rejected = rejected  # a pair has the id of its chosen chat
    if left_out and not (own_id or row.source.startswith(_BUILT_IN)):
        unused, beside_choices = _unused(tuple(left_out))
        has_choices = unused != beside_choices and choice_row(example)
        note_input(_LEFT_OUT, beside_choices if has_choices else unused)
    return example


@lru_cache(maxsize=1024)
def _unused(left_out: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The columns that serve for nothing: in any row, and in one of multiple choice."""
    unused = [name for name in left_out if plain(name) not in _USED_AS_THEY_ARE]
    return unused, [name for name in unused if not is_choice_column(name)]


def _files(chat: ChatBuilder, value: dict[str, Any]) -> dict[str, Any]:
    """The row's media, by the fields of `Example`."""
    files = {f"{x}s": chat.media.get(x, []) + paths(value.get(f"{x}s")) for x in MEDIA}
    if lacking := sorted(kind for kind in chat.media if not files[f"{kind}s"]):
        raise ValueError(f"a message has a part of type '{lacking[0]}', and no such file is named")
    return files


def _add_messages(
    chat: ChatBuilder, columns: _Columns, extra: dict[str, Any], is_test: bool
) -> tuple[int, list[str]]:
    """Gives the number of turns in the prompt, and the fields beside the turns that go unused."""
    value = columns.values
    chat.extend(value["messages"])
    if len(value) == 1:
        return len(chat.messages) - 1, []
    beside = [name for name in ("instruction", *_GIVEN, "output") if name in value]
    beside += [name for name in ("history", "reasoning") if value.get(name)]
    worse = _as_turns("assistant", value.get("rejected")) if "output" in beside else []
    if worse and chat.messages[-1:] == worse[-1:]:
        chat.messages.pop()
    prompt_length = len(chat.messages) - 1
    if "output" in beside and chat.messages and chat.messages[-1].role != "assistant":
        prompt_length += 1
        _add_answer(chat, columns, extra, is_test)
        beside = [name for name in beside if name not in ("output", "reasoning")]
    elif isinstance(value.get("rejected"), list):  # a whole ending, as in Synth's own rows
        prompt_length = 0
    if "rejected" in value:  # as UltraFeedback has them, these repeat the messages
        for name in list(beside):
            if (turns := _as_turns("user", value[name])) and all(x in chat.messages for x in turns):
                beside.remove(name)
    return prompt_length, beside


def _as_turns(role: Role, value: Any) -> list[Message]:
    """The turns that a cell holds, as far as they can be read."""
    chat = ChatBuilder()
    with suppress(ValueError):
        chat.add_value(role, value, "")
    return chat.messages


def _add_question(chat: ChatBuilder, columns: _Columns, extra: dict[str, Any]) -> None:
    value = columns.values
    given = filter(value.__contains__, ("instruction", *_GIVEN))
    filled = [x for x in given if cell_text(value[x]).strip().lower() not in ("", "<noinput>")]
    if len(filled) == 1 and "output" in value and _is_quoted_chat(value[filled[0]]):
        chat.messages.append(Message(role="user", content=value[filled[0]]))
    elif len(filled) == 1:
        chat.add_value("user", value[filled[0]], columns.names[filled[0]])
    elif filled:
        first, *rest = dict.fromkeys(map(columns.text, filled))
        chat.add_value("user", user_turn(first, *rest), "instruction")
        extra |= {"instruction": first, "input": user_turn(*rest)} if rest else {}
        extra |= {"question": columns.text("question")} if "question" in filled[2:] else {}


def _is_quoted_chat(prompt: Any) -> bool:
    """Whether it is the JSON text of a finished chat, which the row's answer is about."""
    turns = turns_in(prompt) if is_wrapped_chat(prompt) else None
    return turns is not None and role_of(speaker_of(turns[-1])) == "assistant"


def _add_answer(chat: ChatBuilder, columns: _Columns, extra: dict[str, Any], is_test: bool) -> None:
    answer, name = restored(columns.values.get("output")), columns.names.get("output", "output")
    answer = stored_alternatives(answer, name)
    if isinstance(answer, dict) or turns_in(columns.values.get("input")):
        refuse_failure(answer)
    if is_test and turns_in(answer) is None:
        if (text := cell_text(answer)).strip():
            chat.messages.append(Message(role="assistant", content=text))
        return
    has_choices = isinstance(answer, list) and any(map(is_choice_list, extra))
    if (accepted := alternatives(answer, "answers" if has_choices else name)) is not None:
        answer = next(iter(accepted), "")
        extra |= {"short_answer": accepted} if accepted[1:] else {}
    chat.add_value("assistant", answer, name, columns.text("reasoning"))


def _apply_label(
    chat: ChatBuilder, columns: _Columns, extra: dict[str, Any], renames: Renames
) -> bool:
    """Mark the answer as good or bad, as its label says. False if the label says neither."""
    mark, column = columns.values["label"], columns.names["label"]
    extra[column] = mark
    name = plain(column)
    # Under other names a 0 is as likely a class, or a model's loss.
    is_sure = name in ("ktotag", "weight", "train") or "label" in dict(renames)
    is_sure |= name == "label" and plain(columns.names.get("output", "")) == "completion"
    is_sure |= cell_text(mark).strip().lower() in ("true", "false")
    if not is_sure or (is_good := truth(mark)) is None:
        return False
    if not is_good and chat.messages[-1].role == "assistant":
        chat.messages[-1].weight = 0
        note_input(_MARKED, [column])
    if name not in _LOSS_MARKS:
        extra[DESIRABLE] = is_good
    return True


def _origin(extra: dict[str, Any], row: Row) -> tuple[str, Meta]:
    """The example's id and meta. Synth's rows keep theirs; other columns go to `meta.extra`."""
    if extra:  # refuse now what could not be written later
        orjson.dumps(extra, default=str)
    stored = extra.get("meta")
    if not (isinstance(stored, dict) and "extra" in stored and stored.keys() <= _META_KEYS):
        return "", Meta(source=row.source, place=row.place, extra=extra)
    meta = Meta.model_validate(stored)
    meta.extra |= {key: value for key, value in extra.items() if key not in ("id", "meta")}
    return cell_text(extra.get("id")), meta
