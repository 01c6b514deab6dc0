"""Documents that differ in a fact stay, and true copies go."""

import random

import pytest

from synth.curate.cleaning.variants import is_variant

MANUAL = {
    "en": """# Kettle manual

The kettle needs a supply of 230 V and draws 5 mW when idle. It is made in Austria. Fill it with
fresh water up to the mark, and close the lid until it clicks. Place it on its base and push the
switch down. The blue lamp shows that the water is heating. When the water boils, the kettle turns
itself off. The body is safe to touch. Descale it every three months with citric acid, and rinse it
afterwards. Store it above -20 °C. Wipe the outside with a damp cloth, and keep the base dry.""",
    "zh": """# 电水壶说明书

本产品使用230伏电源，待机功率为5毫瓦，产地为宁波。使用前请加入清水至刻度线，并盖紧壶盖直到听见响声。
把水壶放在底座上，按下开关，蓝色指示灯表示正在加热。水烧开以后，水壶会自动断电。壶身可以触摸。
每三个月用柠檬酸除垢，然后用清水冲洗干净。请在-20℃以上存放。外壳请用湿布擦拭，底座应当保持干燥。
搬运时请握住手柄，倒水时请注意蒸汽。长期闲置时请拔下插头，并把水壶放在通风的地方。""",
}
FACTS = {
    "en": [
        *(("230 V", "110 V"), ("230 V", "230 W"), ("5 mW", "5 MW"), ("5 mW", "0.5 mW")),
        *(("-20", "20"), ("three", "six"), ("months", "weeks"), ("is safe", "is not safe")),
        *(("safe", "unsafe"), ("Austria", "Australia"), ("blue", "red")),
    ],
    "zh": [
        *(("230", "110"), ("毫瓦", "千瓦"), ("-20", "20"), ("三个月", "六个月")),
        *(("可以触摸", "不可以触摸"), ("宁波", "佛山"), ("蓝色", "红色")),
    ],
}
WORDINGS = {
    "en": [
        [("\n", "  \n")],
        [("dry.", "dry.\n\nPrinted on 3 May 2024. Page 1 of 2")],
        [("# Kettle", "Home > Manuals\n\n# Kettle")],
        [("fresh", "clean")],
        [("Austria", "Austrla"), ("water up", "watcr up"), ("blue", "bluc"), ("lid", "lld")],
    ],
    "zh": [
        [("，", ", ")],
        [("地方。", "地方。\n\n打印时间：2024年5月3日")],
        [("把水壶", "把水壸")],
        [("开关", "升关"), ("手柄", "手炳"), ("插头", "插失")],
    ],
}


def cases(by_language):
    return [(lang, case) for lang, own in by_language.items() for case in own]


def edited(text, edits):
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize(("lang", "fact"), cases(FACTS))
def test_a_variant_stays_and_its_own_copy_goes(quick_clean, lang, fact):
    variant = edited(MANUAL[lang], [fact])
    run = quick_clean([MANUAL[lang], variant, f"{variant}\n\n© 2024 Acme"], "default")
    kept, (copy,) = list(run.records()), run.rejections()
    assert [document.text for document in kept] == [MANUAL[lang], variant]
    assert copy.reason == "near_duplicate" and kept[1].id in copy.detail


@pytest.mark.parametrize(("lang", "edits"), cases(WORDINGS))
def test_a_copy_goes(quick_clean, lang, edits):
    run = quick_clean([MANUAL[lang], edited(MANUAL[lang], edits)], "default")
    assert [document.text for document in run.records()] == [MANUAL[lang]]


@pytest.mark.parametrize("lang", MANUAL)
def test_typos_hide_no_figure(quick_clean, lang):
    noisy = edited(MANUAL[lang], [*WORDINGS[lang][-1], ("230", "110")])
    assert quick_clean([MANUAL[lang], noisy], "default").kept == 2


def test_a_rating_counts_in_a_footer_and_a_model_in_a_title(quick_clean):
    text = MANUAL["en"]
    rows = [{"text": text, "title": title} for title in ("K2", "K3", "K2 (copy 2)")]
    rows += [{"text": f"{text}\n\nPage 1 of 2, {volts} V", "title": "K2"} for volts in (110, 120)]
    run = quick_clean(rows, "default")
    assert [rejection.record.meta.extra["title"] for rejection in run.rejections()] == [
        "K2 (copy 2)"
    ]


def test_each_sheet_of_one_template_stays_once(quick_clean):
    rng = random.Random(0)
    sheets = [edited(MANUAL["en"], [("230", str(rng.randrange(100, 140)))]) for _ in range(120)]
    rows = [f"{sheet}\n\nPrinted on {day} May" for day, sheet in enumerate(sheets)]
    kept = [x.text.rpartition("\n\n")[0] for x in quick_clean(rows, ["minhash_dedup"]).records()]
    assert kept == list(dict.fromkeys(sheets))


@pytest.mark.parametrize("step", ["paragraph_dedup", {"substring_dedup": {"min_tokens": 8}}])
@pytest.mark.parametrize(("lang", "new"), [("en", "20"), ("en", "-30"), ("zh", "20")])
def test_a_paragraph_with_another_figure_is_not_cut(quick_clean, step, lang, new):
    first = MANUAL[lang]
    other = f"{edited(first, [('-20', new)])}\n\nAnother text follows it here."
    assert new in list(quick_clean([first, other], [step]).records())[1].text


def test_a_rating_is_no_boilerplate(quick_clean):
    ratings = "RATED 110 V AC\n230 V / 50 Hz / 2 kW\n1.5L 110伏"
    run = quick_clean([f"READ ALL OF IT\n{ratings}\n{MANUAL['en']}"], ["boilerplate"])
    assert next(run.records()).text == f"{ratings}\n{MANUAL['en']}"


@pytest.mark.parametrize(("old", "new"), [("years", "days"), ("cups", "cans")])
def test_another_unit_is_no_typo_though_the_old_one_stands_elsewhere(old, new):
    text = f"We count in {old} here. The label says 3 %s of it. Nothing more is known."
    assert is_variant(text % old, text % new)
