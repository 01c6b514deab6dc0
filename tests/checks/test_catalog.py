"""The catalog explains every reason that the source gives, and nothing else."""

import ast
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.checks.rules import catalog
from synth.checks.rules.catalog import SENTENCES, skipped_rules
from synth.checks.rules.filter_rules import RULES
from synth.core.errors import SynthError
from synth.curate.cleaning.filters import Quality, Repetition, Url
from synth.methods.built_in import BUILT_IN

ROOT = Path(__file__).parents[2]
CATALOG = ROOT / "synth/checks/rules/catalog.py"
# Calls whose first argument is a reason.
REJECTING = {"Reject", "reject", "rejected", "check", "applies", "Measure", "_fault"}


def literals(node):
    """The strings that an expression may come to."""
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.IfExp(body=body, orelse=other):
            return literals(body) + literals(other)
        case ast.BoolOp(values=values):
            return [text for value in values for text in literals(value)]
    return []


def reasons_in(node):
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[first, *_]):
            return literals(first) if name in REJECTING else []
        case ast.keyword(arg="reason", value=value):
            return literals(value)
        case ast.Assign(targets=[ast.Name(id="reason" | "_reason")], value=value):
            return literals(value)
    return []


@pytest.fixture(scope="module")
def nodes():
    paths = set(ROOT.glob("synth/**/*.py")) - {CATALOG}
    return [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def listed_reasons():
    """Those that the source keeps in lists, or builds."""
    blocked = {f"blocked_url{kind}" for kind in ("", "_substring", "_word", "_soft_words")}
    assert len(Url.model_fields) == len(blocked) + 1
    measures = {*Quality._names, *Repetition._names, *blocked, "blocked_domain"}
    return {*RULES, *measures, *(rule for method in BUILT_IN.values() for rule in method.rules)}


@pytest.mark.slow
def test_every_reason_has_a_sentence(nodes):
    reasons = {reason for node in nodes for reason in reasons_in(node) if reason}
    assert {"cut_off", "too_slow", "url_duplicate", "not_a_record"} <= reasons
    assert (reasons | listed_reasons()) - set(SENTENCES) == set()


def test_every_sentence_has_a_use(nodes):
    written = {text for node in nodes for text in literals(node)}
    assert set(SENTENCES) - written - listed_reasons() == set()


def test_each_reason_is_defined_once_in_one_sentence():
    tables = [
        value for name, value in vars(catalog).items() if name[1].isupper() and type(value) is dict
    ]
    assert sum(len(table) for table in tables if table is not SENTENCES) == len(SENTENCES)
    for name, sentence in SENTENCES.items():
        assert sentence[0].isupper() and sentence.endswith(".") and ". " not in sentence, name


@given(st.sets(st.sampled_from(RULES)), st.sampled_from([",", ", ", " "]), st.booleans())
def test_skip_forgives_case_dashes_and_commas(rules, comma, is_joined):
    names = [rule.upper().replace("_", "-") for rule in rules]
    assert skipped_rules([comma.join(names)] if is_joined else names, RULES) == rules


def test_skip_keeps_a_plug_ins_own_spelling():
    known = ["Too-Rude", "off topic"]
    assert skipped_rules(["too_rude", "off topic"], known) == set(known)


def test_skip_refuses_an_unknown_rule_by_name():
    with pytest.raises(SynthError, match=r"Unknown rule 'refusals'\. Did you mean 'refusal'\?"):
        skipped_rules(["pii,refusals"], RULES)


def test_help_aligns_and_wraps_the_sentences(cli):
    _, shown, _ = cli("filter", "--help-all")
    listed = shown.partition("rules for --skip:\n")[2].partition("\n\n")[0]
    lines = listed.splitlines()
    assert listed.split() == " ".join(f"{rule} {SENTENCES[rule]}" for rule in RULES).split()
    assert len(lines) > len(RULES) and max(map(len, lines)) <= 100
    assert len({re.match(r"  \w* +", line).end() for line in lines}) == 1
