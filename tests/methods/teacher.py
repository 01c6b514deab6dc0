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
    "You write questions that one": "fact_questions",
    "请针对一条事实": "fact_questions",
    "You compare a statement": "borne_out",
    "请对照来源": "borne_out",
    "You check an answer": "supported",
    "If a passage tells": "how_to",
    "You write two natural": "unanswerable",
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
    return {"pairs": [{"question": question, "answer": answer} for question, answer in listed]}


def ask_for_last_word(body):
    """Another wording for each manner and temperature."""
    *rest, last = shown(body, "Fact").rstrip(".").split()
    manner = re.search(r"a question for it\. (\w+)", body["messages"][0]["content"])[1]
    openings = {
        "Each": "Do say",
        "Put": "Kindly tell us all once more",
        "Work": "Be so good as to add",
    }
    heat = " I have lost my notes again, sad to say," * (body["temperature"] > 0.7)
    return pairs((f"{openings[manner]},{heat} {' '.join(rest)} what?", last))


def teacher(**replies):
    """For `MockServer`. A step that is named gives that value, or the result of that function."""
    usual = {
        "facts": lambda body: {"facts": re.findall(r"\S.*?[.。]", shown(body, "Passage|资料"))},
        "fact_questions": ask_for_last_word,
        "borne_out": "Yes",
        "supported": "Yes",
    }

    def reply(body):
        chosen = (usual | replies)[step_of(body["messages"]) or "answer"]
        value = chosen(body) if callable(chosen) else chosen
        return value if isinstance(value, str) else json.dumps(value)

    return reply


def corpus(
    folder, *texts, titles=("Brindle ferry", "Hollin mill", "Quill", "Sedge", "Varro", "Yarn")
):
    path = folder / "corpus.jsonl"
    rows = ({"title": title, "text": text} for title, text in zip(titles, texts, strict=False))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return ["--corpus", path]


def steps(run):
    return [step_of(messages) for messages in run.sent]
