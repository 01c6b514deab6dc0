"""Each kind of question's rule. The replies are model-written."""

import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth import Example, Message
from synth.checks.scorers.expected import expected_of
from synth.checks.scorers.json_answers import fields_f1, fields_of
from synth.checks.scorers.kinds import Kind, Rules, labels_of
from synth.text.numerals import in_digits

RULES = Rules()


def row(reference, question="Q?", **columns):
    return expected_of(Example.of(question, reference, **columns))


def score(expected, reply, rules=RULES, is_cut_off=False):
    return rules.verdict(expected, Message(role="assistant", content=reply), is_cut_off).score


def check(expected, right, wrong, rules=RULES):
    """Each of `right` passes, each of `wrong` fails, and one that opens with ? is undecided."""
    wanted = dict.fromkeys(right, 1) | {x.lstrip("?"): None if x[0] == "?" else 0 for x in wrong}
    assert {reply: score(expected, reply, rules) for reply in wanted} == wanted


@pytest.fixture(scope="module", autouse=True)
def _closed():
    yield
    RULES.close()


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        ("1,000", ["She earns $1000.", "One thousand.", "1e3", "10³"], ["$100.", "1,000,000"]),
        ("120", ["One hundred and twenty.", "一百二十个", "一百二"], ["一百零二"]),
        ("-3", ["It is –3.", "minus three", "负三", "零下3度"], ["The answer is 3."]),
        ("2.5", ["2½", "5/2", "two and a half", "二点五", "2.50"], ["25", "2.6", "?2.54"]),
        ("1/3", ["0.333", "三分之一", "2/6", "\\dfrac13"], ["0.4", "3", "?0.33"]),
        ("0.0000003", ["3e-7", "3 × 10⁻⁷"], ["0.0000004", "0"]),
        ("1000000000001", ["1,000,000,000,001"], ["1000000000000"]),
        ("15%", ["0.15", "15 per cent", "百分之十五", "15"], ["1.5%", "85%"]),
        ("8 km", ["8000 m", "8km", "8公里", "8"], ["8 m", "8 kg", "8米", "?8 light years"]),
        ("8 m", ["800 cm", "$8\\,\\text{m}$"], ["8 ms", "8 m²", "?8 m/s"]),
        ("90 minutes", ["1.5 hours", "1 hour and 30 minutes", "1小时30分钟"], ["90 seconds"]),
        ("60 km/h", ["60 kph", "60 kilometers per hour", "60千米/时"], ["60 mph", "60 m/s"]),
        ("$12", ["12 dollars", "1200 cents", "12美元"], ["€12", "12元"]),
        ("100 °C", ["212 °F", "100 degrees Celsius", "100℃", "100摄氏度"], ["100 °F"]),
        ("3斤", ["1.5千克", "三斤"], ["3公斤"]),
        ("8:35 pm", ["At 20:35.", "8:35 p.m.", "8点35分"], ["8:35 am", "8:53"]),
        ("2, 3", ["x = 3 or x = 2", "They are 2 and 3."], ["2", "2, 3 and 4", "2 and 5"]),
        (
            "18",
            [
                *("18, not 17.", "It is 17. Wait, no: it is 18.", "18\n\nQ: And 2 + 2?\nA: 4"),
                *("1. Take 9.\n2. Double it: 9 × 2 = 18.", "It is 18 because 20 - 2 leaves it."),
                *("<thinking>17?</thinking>18", "先算9个，所以答案是18元。\n验算：18÷2=9"),
                "<answer>18</answer> It took 3 steps.",
            ],
            [
                *("17 or 18", "16, 17, 18", "不是18，而是17。", "有18个，所以答案是9元。"),
                *("18万", "I don't know.", "?We have 18 pens. Lee has 4 rulers."),
            ],
        ),
        ("4 * 6 = <<4*6=24>>24 jars.\n#### 24", ["24 jars"], ["4 * 6 = 24, so it is 48."]),
    ],
)
def test_numbers(reference, right, wrong):
    check(row(reference), right, wrong)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        ("2\\sqrt{2}", ["So $\\boxed{\\sqrt{8}}$.", "2√2", "2.83", "2根号2"], ["$\\boxed{2}$."]),
        ("x^2+2x+1", ["It is $(x+1)^2$.", "x² + 2x + 1"], ["It is $x^2$."]),
        ("\\frac{1}{2^{60}}", ["2^{-60}"], ["$\\frac{1}{2^{59}}$", "0"]),
        ("(1, 6)", ["At $(1,6)$."], ["At (6, 1)."]),
        ("x > 3", ["So $x>3$.", "3 < x"], ["x < 3", "x = 3"]),
        ("y = 2x - 1", ["y = -1 + 2x"], ["y = 2x + 1"]),
        ("7", ["3 + 4"], ["?$9^{9^{9^{9}}}$"]),
    ],
)
def test_formulas(reference, right, wrong):
    check(row(reference), right, wrong)


def test_the_questions_numbers_and_unit_are_heeded():
    check(row("14", "Mia has 2 jars of 7 figs. How many figs?"), ["14 figs fill her 2 jars."], [])
    check(row("90", "How many minutes is it?"), ["1.5 hours", "90 overall"], ["90 hours"])
    check(row("9", "What is 15 - 6?"), ["15 - 6 = 9"], ["?15 - 6"])
    check(row("1, 2, 3", "Sort 3, 1 and 2."), ["1, 2, 3"], ["?3, 2, 1"])


@pytest.mark.parametrize(
    ("question", "reference", "right", "wrong"),
    [
        (
            "What is the capital of Peru?",
            "Lima",
            ["**Lima**", "Not Cusco, but Lima.", "Many say Cusco, but it is Lima.", "Lima, Peru"],
            [
                *("It was never Lima.", "Cusco, Lima or Puno", "Lima is not the capital."),
                *("Many think it is Lima, but it is Cusco.", "Limassol", "Cusco instead of Lima"),
                *("?It is Cusco. Lima lies on the coast.", "?Lima. Wait, no: Cusco."),
                *("?Cusco, Puno, Lima, Ica, Tacna", "?1. Cusco\n2. Lima\nI cannot say which."),
            ],
        ),
        (
            "Who built it?",
            "Ines Maria Varga",
            ["Ines Varga did.", "I. M. Varga", "It was Varga.", "Inès Varga"],
            ["Paul Holm", "?Tomas Varga", "?Tomas Maria Varga", "?Ines Varga's son"],
        ),
        (
            "When did it open?",
            "May 4, 1990",
            ["4 May 1990", "1990-05-04", "1990年5月4日", "May 4th, 1990", "In 1990."],
            ["May 5, 1990", "June 4, 1990", "May 4, 1991", "?May 5, 1990 and June 4, 1991"],
        ),
        ("On what date?", "May 4, 1990", [], ["?In 1990."]),
        ("When did it open?", "1990", ["In 1990, with 40 rooms."], ["In the 1890s."]),
        ("Which version?", "3.10", ["Python 3.10"], ["3.1", "3.10.2"]),
        ("Which size?", "A4", ["Use A4 paper, 80 g."], ["A3", "4"]),
        ("How long?", "10-12 years", ["10 to 12 years", "10–12 years"], ["8-10 years"]),
        ("When?", "44 BC", ["In 44 BCE."], ["?In 44 AD."]),
        ("Which property?", "color", ["Use `color`."], ["?Use `border-color`."]),
        (
            "Did it alter the old rules?",
            "greatly altered old rules",
            [],
            ["?A greatly loved rule."],
        ),
        ("Which post?", "president", ["President"], ["?Vice President"]),
        ("什么职务？", "教授", ["他是教授。"], ["?他是副教授。"]),
        ("Which state?", "Virginia", [], ["?West Virginia"]),
        ("Which ocean?", "the Pacific Ocean", ["The Pacific."], ["The Atlantic Ocean."]),
        ("Which country?", "United Kingdom", ["The U.K."], ["Ukraine"]),
        ("Which one?", "vitamin A", ["Take vitamin A."], ["?Take vitamin C."]),
        ("Which grade?", "A+", ["It got an A+."], ["A-"]),
        ("Written in?", "C++", ["In C++."], ["In C."]),
        (
            "Which colours?",
            "red, green and blue",
            ["Blue, red and green.", "- red\n- green\n- blue"],
            ["Red and green.", "?Red, green, blue and pink."],
        ),
        ("Is it tin or zinc?", "zinc", ["Zinc.", "It is zinc, not tin."], ["Tin.", "Tin or zinc."]),
        (
            "浙江的省会是哪里？",
            "杭州市",
            ["是杭州。", "不是宁波，而是杭州。"],
            ["不是杭州，是宁波。", "可能是杭州或者宁波。", "苏州", "?省会是宁波，杭州只是大城市。"],
        ),
        ("What is it?", "an alloy", [], ["Brass", "?" + "It is a mixture of two metals. " * 5]),
    ],
)
def test_short_texts_and_lists(question, reference, right, wrong):
    check(row(reference, question), right, wrong)


@pytest.mark.parametrize(
    ("question", "reference", "reply"),
    [
        ("Ida has a cat. It is Tom. It is old. It is grey. What is its name?", "Tom", None),
        ("What is the opposite of hot?", "cold", "What is the opposite of cold?"),
        ("What is 7 + 5?", "12", None),
        ("这只猫叫小花。它叫什么？", "小花", None),
    ],
)
def test_a_question_said_back_is_wrong_whatever_a_judge_would_say(question, reference, reply):
    said = Message(role="assistant", content=reply or question)
    verdict = RULES.verdict(row(reference, question), said)
    assert (verdict.score, verdict.is_open) == (0, False)


def test_yes_or_no():
    right = ["No it cannot.", "The answer is no.", "That is false.", "不可以，会进水。", "Nope."]
    wrong = ["Yes. No one minds.", "No idea.", "Yes and no.", "是的，不用担心。", "?It would sink."]
    check(row("No"), right, wrong)
    check(row("Yes"), [], ["?Yes. Hang on, that cannot be."])
    check(row("是"), ["对。", "答案：是"], ["不是的。", "否", "不知道。"])


def test_a_verdict_in_the_questions_own_words():
    check(
        row("可以", "这件商品可以退货吗？"), ["可以退货。"], ["不可以退货。", "?退货，要看情况。"]
    )
    wrong = ["The Earth does not orbit the Sun.", "?The Sun orbits the Earth."]
    check(row("Yes", "Does the Earth orbit the Sun?"), ["The Earth orbits the Sun."], wrong)


def test_choices():
    choices = {"choices": ["tin", "zinc", "iron", "lead"]}
    right = ["Not A. I pick **B**.", "Zinc, of course.", "A and C are wrong, so B.", "排除A，选B。"]
    wrong = ["B or C", "B is wrong.", "The answer is D, not B.", "Who knows?", "?The second one."]
    check(row("B", **choices), right, [*wrong, "C\n\nQ2. Which is grey?\nAnswer: B"])
    check(row("B", "Which is not magnetic?", **choices), ["Zinc is not magnetic."], [])


def test_labels():
    labels = ["spam", "not spam", "late_parcel", "late_parcel_refund"]
    rules, every = Rules(labels), ", ".join(labels)
    right = ["Label: late_parcel", "It is a late parcel.", "LATE-PARCEL"]
    wrong = [f"It could be any of {every}.", "\n".join(labels), every]
    wrong += ["late_parcel_refund", "late_parcel or lost_parcel", "late_parcel_fee", "Hello."]
    for label in labels:
        check(row(label), [label], wrong[:3], rules)
    check(row("late_parcel"), right, wrong, rules)
    check(row("spam"), ["This is spam."], ["This is not spam.", "It isn't spam."], rules)
    check(row("积极"), ["情感：积极"], ["不积极", "积极或消极"], Rules(["积极", "消极"]))


@pytest.mark.parametrize(
    ("question", "answers", "count"),
    [
        ("Q?", ["good", "Good.", "bad", "bad"], 2),
        ("Q?", ["late_parcel", "lost_card", "spam"], 3),
        ("请判断情感", ["积极", "消极"], 2),
        ("Q?", ["Yes", "no"], 2),
        ("Q?", list("01") * 5, 2),
        ("Q?", ["Yes", "True", "No", "No"] * 3, 0),
        ("Q?", ["Lima", "Quito", "Lima"], 0),
        ("Q?", [str(n % 30) for n in range(300)], 0),
        ("Q?", [f"town {n % 40}" for n in range(120)], 0),
    ],
)
def test_a_set_of_labels_is_told_from_other_short_answers(question, answers, count):
    assert len(labels_of([row(answer, question) for answer in answers])) == count


def test_declining():
    right = ["I don't know.", "The manual does not give that.", "资料里没有提到。"]
    wrong = ["Use 20 mg.", "20毫克。", "?That is not stated, but it is probably 20 mg."]
    for expected in (row(None, unanswerable=True), row("I don't have that information.")):
        check(expected, right, wrong)
    assert RULES.kind_of(row("Not available")) == Kind.SHORT


def test_json_is_found_and_compared_by_its_fields():
    right = ['Here:\n```json\n{"n": 2.0, "town": "ely", "note": null}\n```']
    wrong = ['{"town": "Ely", "n": "2"}', '{"a": {"town": "Ely", "n": 2}', "Ely, 2"]
    check(row('{"town": "Ely", "n": 2}'), right, [*wrong, '?{"n": 3} {"town": "Ely", "n": 2}'])
    said, wanted = fields_of({"a": {"b": [1, 2]}, "c": 1}), fields_of({"a": {"b": [2, 3]}})
    assert fields_f1(said, wanted) == pytest.approx(0.4)


@pytest.mark.parametrize(
    "reference", ["SELECT a FROM b", "def f():\n    return 1", "The moon pulls the sea. " * 3]
)
def test_no_rule_compares_queries_code_or_prose(reference):
    check(row(reference), [reference], ["I don't know.", "?Something else."])


def test_a_cut_off_answer_counts_for_what_it_had_stated():
    def cut(reference, reply):
        return score(row(reference), reply, is_cut_off=True)

    assert cut("Lima", "It is Lima, which") == cut("18", "The answer is 18. To see") == 1
    assert cut("Lima", "Let us first list") is cut("18", "First, 9 + 9 = 18, and then") is None
    assert cut("18", "The answer is 17. To see") == cut("Lima", "It is a big city. " * 30) == 0


FRAMES = [
    "{}",
    "It is {}.",
    "So we get $\\boxed{{{}}}$.",
    "答案是{}。",
    "3 + 4 = 7. Answer: **{}**",
]


@given(st.integers(-(10**9), 10**9), st.integers(0, 3), st.integers(-3, 3), st.sampled_from(FRAMES))
def test_a_number_is_right_only_at_its_value(digits, places, off, frame):
    wanted, said = (f"{(digits + x) / 10**places:,.{places}f}" for x in (0, off))
    assert score(row(wanted), frame.format(said)) == (not off)


@given(st.fractions(0, 1000, max_denominator=50), st.integers(2, 9))
def test_a_fraction_is_itself_in_higher_terms(value, factor):
    said = f"\\frac{{{value.numerator * factor}}}{{{value.denominator * factor}}}"
    assert (score(row(str(value)), said), score(row(str(value + Fraction(1))), said)) == (1, 0)


PIECES = st.sampled_from(
    [
        *"019.,:/^-=$%{}()[]\\ \n*√π十万半不或月?AB",
        "\\boxed{",
        "\\frac",
        " or ",
        " km",
        "not ",
        "<think>",
    ]
)


@given(
    st.lists(PIECES, max_size=20).map("".join), st.sampled_from(["Lima", "Yes", '{"a": 1}', "1"])
)
def test_any_reply_gets_a_verdict_or_none_and_thinking_changes_nothing(reply, reference):
    rules = Rules()
    rules._mathematics.compare = lambda *_: None  # SymPy is slow to start
    found = score(row(reference), reply, rules)
    assert found in (0, 1, None)
    assert score(row(reference), f"[THINK]{reference}[/THINK]{reply}", rules) == found
    assert rules.kind_of(row(reply)) in (*Kind, None)


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("Forty-five", "45"),
        ("2.5 million", "2500000"),
        ("二〇〇八年", "2008年"),
        ("5千克", "5千克"),
    ],
)
def test_numerals(text, plain):
    assert in_digits(text) == plain


def test_gsm8ks_verdicts(data):
    rows = map(json.loads, (data / "judging/gsm8k_solutions.jsonl").read_text().splitlines())
    agreed = [
        score(row(one["ground_truth"], one["question"]), x["solution"]) == x["is_correct"]
        for one in rows
        for x in one.values()
        if isinstance(x, dict)
    ]
    assert sum(agreed) >= 0.99 * len(agreed) > 1100
