import pytest
from methods.teacher import FERRY, corpus, teacher

from synth import Run

RETOLD = "Since 2009, Oda Marsh has been captain. She leaves Tarn quay, and a ticket is 4 euros."


@pytest.fixture
def restate(cli, serve, tmp_path):
    server = serve(None)

    def run(*words, **replies):
        server.script, server.requests = teacher(**replies), []
        words = [*corpus(tmp_path, FERRY), *words, "--base-url", server.url]
        status, _, error = cli("generate", "restate", *words, "--out", tmp_path / "run")
        assert status == 0, error
        return Run(tmp_path / "run"), [body["messages"][-1]["content"] for body in server.requests]

    return run


def test_each_form_is_a_document_under_its_title(restate):
    lists = {
        "ways": {"items": ["Write a timeline.", "Write flash cards."]},
        "entity_list": {"items": ["Oda Marsh", "Tarn quay", "Napoleon", "ticket"]},
    }
    run, sent = restate("--skip", "duplicate", restatement=f"Here is the text:\n{RETOLD}", **lists)
    documents = list(run.records())
    assert {document.text for document in documents} == {f"Brindle ferry\n\n{RETOLD}"}
    assert [(x.meta.extra["form"], x.meta.extra.get("angle")) for x in documents] == [
        *[("paraphrase", None)] * 2,
        *[("implications", None)] * 2,
        ("study", "Write a timeline."),
        ("study", "Write flash cards."),
        ("entities", ["Oda Marsh", "Tarn quay"]),
        ("entities", ["Tarn quay", "ticket"]),
    ]
    assert (
        len({x for x in sent if x.startswith(f"Subject: Brindle ferry\nPassage: {FERRY}\n")}) == 8
    )
    assert run.manifest.outputs["data.jsonl"] == "document"
    assert (documents[0].meta.strategy, documents[0].meta.lang) == ("restate", "en")
    assert run.manifest.stats["coverage_total"]["rows"] == 8


@pytest.mark.parametrize(
    ("text", "verdict", "reason"),
    [
        (FERRY, "Yes", "copies_passage"),
        (RETOLD.replace("4 euros", "6 euros"), "Yes", "unsupported_number"),
        (RETOLD.replace("Tarn", "Dover"), "Yes", "unsupported_words"),
        (f"The passage says this. {RETOLD}", "Yes", "source_reference"),
        ("A ticket is 4 euros on the ferry. " * 12, "Yes", "repetitive"),
        (RETOLD, "No", "unsupported"),
    ],
)
def test_a_restatement_is_checked_against_its_source(restate, text, verdict, reason):
    run, _ = restate("--forms", "paraphrase", "--per-form", 1, restatement=text, borne_out=verdict)
    (drop,) = run.rejections()
    assert (run.kept, drop.reason, text.strip() in drop.record.text) == (0, reason, True)


def test_n_ends_when_a_visit_adds_nothing(restate):
    run, sent = restate("--forms", "paraphrase", "--n", 50, restatement=RETOLD)
    assert (run.kept, run.manifest.counts.reasons) == (1, {"duplicate": 3})
    assert len(sent) == 5  # and one verdict
    assert restate("--forms", "paraphrase", "--n", 50)[1] == []


def test_chat_options_are_refused(cli, tmp_path):
    words = [*corpus(tmp_path, FERRY), "--turns", 2, "--out", tmp_path / "run"]
    status, _, error = cli("generate", "restate", *words)
    assert (status, "writes documents" in error) == (2, True)
