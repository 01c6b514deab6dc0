"""A scripted teacher for the methods that cover a corpus: it writes from what it is shown."""

import json
import re

FERRY = (
    "The Brindle ferry leaves from Tarn quay every morning. A ticket on the Brindle ferry costs "
    "4 euros. Captain Oda Marsh has steered the Brindle ferry since 2009."
)
MILL = (
    "The Hollin mill grinds spelt beside the Tarn weir. Its wheel was forged by Piet Aalto in "
    "1874. Visitors must book a tour of the Hollin mill by telephone."
)
OTHERS = [
    f"The {name} orchard grows {fruit} on a steep slope. Pickers at the {name} orchard start at "
    f"dawn, and carry willow baskets down to the press."
    for name, fruit in [
        ("Quill", "pears"),
        ("Sedge", "plums"),
        ("Varro", "figs"),
        ("Yarn", "limes"),
    ]
]
_STEPS = {
    "You split": "facts",
    "请把资料按顺序": "facts",
    "Write the question that each": "fact_questions",
    "请为每个答案": "fact_questions",
    "You compare a statement": "borne_out",
    "请对照来源": "borne_out",
    "You check an answer": "supported",
    "You write three wordings": "how_to",
    "You name ": "unanswerable",
    "请列出与": "unanswerable",
    "请列出这个主题": "unanswerable",
    "You turn a passage": "whole",
    "请把一段文档": "whole",
    "You review numbered": "check_rows",
    "请对照资料逐条": "check_rows",
    "You answer each question": "read",
    "请用原文里": "read",
    "You copy one detail": "yes_no",
    "You write one question": "two_passages",
    "Answer from the facts": "grounded_answer",
    "Answer from the passage": "answer_with_quote",
    "You write short": "questions",
    "You suggest": "ways",
    "You list the main": "entity_list",
    "You help someone": "restatement",
}


def step_of(messages):
    return next((x for start, x in _STEPS.items() if messages[0]["content"].startswith(start)), "")


def shown(body, label):
    found = re.search(rf"^(?:{label})[:：] ?(.*)", body["messages"][-1]["content"], re.M)
    return found[1] if found else ""


def pairs(*listed):
    """A reply to `fact_questions`, from questions with their answers."""
    return {"pairs": [[answer, question] for question, answer in listed]}


def open_questions(*questions):
    """A reply to `unanswerable`."""
    return pairs(*((question, "a thing") for question in questions))


def subject_and_fact(body):
    """Of a request for `fact_questions`."""
    return re.split(": |：", body["messages"][-1]["content"].splitlines()[0], maxsplit=1)


def fact_of(body):
    return subject_and_fact(body)[-1]


def ask_for_last_word(body):
    """Another wording for each manner and temperature."""
    *rest, last = fact_of(body).rstrip(".").split()
    opening = "Do say" if "fact alone" in body["messages"][0]["content"] else "Kindly tell us"
    heat = " as I have lost it," * (body["temperature"] > 0.7)
    return pairs((f"{opening},{heat} {' '.join(rest)} what?", last))


def numbered(body):
    return re.findall(r"^\d+\. (.*)", body["messages"][-1]["content"], re.M)


def teacher(**replies):
    """For `MockServer`. A step that is named gives that value, or the result of that function.

    As it is, it fails on a whole passage, and reads each question as it had meant it.
    """
    meant = {}
    usual = {
        "whole": {"rows": [{"kind": "fact", "questions": ["?"], "answer": "", "short_answer": ""}]},
        "read": lambda body: {"answers": [meant.get(x, "none") for x in numbered(body)]},
        "facts": lambda body: {"facts": re.findall(r"\S.*?[.。]", shown(body, "Passage|资料"))},
        "fact_questions": ask_for_last_word,
        "borne_out": "Yes",
        "supported": "Yes",
    }

    def reply(body):
        chosen = (usual | replies)[step_of(body["messages"]) or "answer"]
        value = chosen(body) if callable(chosen) else chosen
        if isinstance(value, dict) and step_of(body["messages"]) == "fact_questions":
            meant.update({question: answer for answer, question in value.get("pairs", ())})
        return value if isinstance(value, str) else json.dumps(value)

    return reply


def entry(kind, answer, *questions, short=""):
    return {"kind": kind, "questions": questions, "answer": answer, "short_answer": short}


def strong(entries, faults=(), **replies):
    """Its check passes a row only if it wrote that row itself."""
    own = {(x["questions"][0], x["answer"]): dict(faults).get(x["answer"], "none") for x in entries}

    def check(body):
        rows = re.split(r"\n\n(?:Row \d+|第\d+条)\n", body["messages"][-1]["content"])[1:]
        parts = (re.match(r"(?s)\w+[:：] ?(.*?)\n.*?(?:Answer: |回答：)(.*)", x) for x in rows)
        found = (own.get((x[1], x[2].strip()), "misses_question") for x in parts)
        return {"verdicts": [{"number": n, "fault": x} for n, x in enumerate(found, 1)]}

    usual = {"whole": {"rows": entries}, "check_rows": check}
    return teacher(**usual | {"unanswerable": open_questions("Who sells garden gnomes?")} | replies)


def corpus(
    folder, *texts, titles=("Brindle ferry", "Hollin mill", "Quill", "Sedge", "Varro", "Yarn")
):
    path = folder / "corpus.jsonl"
    rows = ({"title": title, "text": text} for title, text in zip(titles, texts, strict=False))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return ["--corpus", path]


def steps(run):
    return [step_of(messages) for messages in run.sent]
