import pytest

from synth.core.records import Meta, Reject
from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.recipe_reader import load_recipe

ENGLISH = (
    "The harbour closed early that winter, and the fishing crews turned to mending their nets. "
    "Some of them found work in the quarry above the town, where wages were low but steady. "
    "By March the ice had broken up, so the first boats went out with empty holds and came back "
    "full of herring, which sold well at inland markets."
)
CHINESE = (
    "那年冬天港口很早就封冻了，渔民们只好留在家里修补渔网。有些人到镇外的采石场找活干，"
    "工钱虽然不高，却还算稳定。到了三月，海面上的冰终于化开，第一批船空着舱出海，"
    "回来的时候装满了鲱鱼，这些鱼在内地的集市上卖出了好价钱。"
)
FRENCH = "Le port a fermé très tôt cet hiver-là, et les pêcheurs ont réparé leurs filets."


def step(name, **parameters):
    return load_recipe([{name: parameters}]).steps[name]


def problem(operator, text, url=""):
    measures = operator.measure(Draft(text, Meta(extra={"url": url})))
    return next(filter(None, (measure.problem() for measure in measures)), "")


@pytest.mark.parametrize(
    ("name", "parameters", "before", "after"),
    [
        ("unicode", {}, "cafÃ© &amp; donâ€™t\r\nﬁ\u200bne", "café & don’t\nfine"),
        ("unicode", {}, "中文".encode().decode("cp1252"), "中文"),
        (
            "unicode",
            {},
            "你好，（世界）！“⼈”…… naïve, Привет",
            "你好，（世界）！“人”…… naïve, Привет",
        ),
        ("unicode", {}, "?a=1&copy=2\n```\n&amp;\n```", "?a=1&copy=2\n```\n&amp;\n```"),
        (
            "whitespace",
            {},
            "\na\xa0  b \n\n\n\n  c\n```\nx  = 1\n```",
            "a b\n\n  c\n```\nx  = 1\n```",
        ),
        ("pii", {"allow": ["400-820-8820"]}, "400-820-8820或13812345678", "400-820-8820或[PHONE]"),
        ("case", {}, "AbC", "abc"),
        ("punctuation", {}, "好，“对”。（是）", '好,"对".(是)'),
        ("punctuation", {"to": "none"}, "好，ok!", "好ok"),
        ("stop_words", {}, "The boats of the town went out.", "boats town went out."),
        ("stop_words", {}, "我们的目的是学习。", "目的学习。"),
        ("chinese_script", {}, "這個軟體很好用", "这个软体很好用"),
        ("chinese_script", {"to": "traditional"}, "头发很长", "頭髮很長"),
        ("clean_email_mapper", {"repl": "@"}, "写给a@b.cn吧", "写给@吧"),
        ("clean_email_mapper", {"pattern": r"r'\d+'", "repl": "#"}, "a12", "a#"),
        ("clean_links_mapper", {}, "见https://a.cn/b?c=1。(www.b.org/x)", "见。()"),
        ("fix_unicode_mapper", {"normalization": "NFKC"}, "Ａ，", "A,"),
    ],
)
def test_mappers(name, parameters, before, after):
    assert step(name, **parameters).map(Draft(before)) == after


@pytest.mark.parametrize(
    ("body", "noise"),
    [
        (ENGLISH, ["Home > News > Local", "SUBSCRIBE TODAY", "3 likes", "Menu", "12", "Read more"]),
        (CHINESE, ["首页 | 新闻 | 体育", "阅读：1024", "登录", "某某网 版权所有", "返回顶部"]),
    ],
)
def test_boilerplate_goes_and_structure_stays(body, noise):
    kept = f"# 1\n{body}\n| A | B |\n|---|---|\n- Item\n```\nEND\n```\n$x$"
    text = "\n".join([*noise[:2], kept, *noise[2:]])
    assert step("boilerplate").map(Draft(text)) == kept
    assert problem(step("boilerplate_share"), text).startswith("boilerplate_words")
    assert not problem(step("boilerplate_share"), kept)


@pytest.mark.parametrize("name", ["language", "repetition", "quality", "junk"])
@pytest.mark.parametrize("text", [ENGLISH, CHINESE, FRENCH])
def test_good_text_passes_in_any_language(name, text):
    assert not problem(step(name), text)


@pytest.mark.parametrize(
    ("name", "parameters", "text", "expected"),
    [
        ("quality", {}, ENGLISH[:89], "word_count is 15, below the minimum of 50"),
        ("quality", {"min": {"word_count": 10}}, ENGLISH[:89], ""),
        ("repetition", {}, f"{FRENCH}\n" * 4, "repeated_lines is 0.75, above the maximum of 0.3"),
        ("language", {"keep": ["en", "zh"]}, FRENCH, "fr is not among en, zh"),
        ("junk", {}, "好的。", ""),
        ("junk", {}, "| a | b |\n|--------|--------|\n| 1 | 2 |", ""),
        ("junk", {}, "*** ---", "letters is 0"),
        ("junk", {}, "a #$%^&*", "symbols is 0.857"),
        ("junk", {}, "锟斤拷锟斤拷的", "garbled"),
        ("junk", {}, "buy now " * 50, "repeated_text"),
        ("length", {"max_words": 2}, "one two three", "word_count is 3"),
        ("sensitive_words", {"words": ["ass", "赌博"]}, "A class, assessed.", ""),
        (
            "sensitive_words",
            {"words": ["ass", "赌博"]},
            "你是ASS在赌博",
            "is 2, above the maximum of 0",
        ),
        ("alphanumeric_filter", {}, "a!!!!", "is 0.2,"),
        ("special_characters_filter", {}, "ab 1", "is 0.5,"),
        ("character_repetition_filter", {"rep_len": 2}, "ababab", "is 0.6,"),
        ("word_repetition_filter", {"rep_len": 2}, "go on go on go home", "is 0.8,"),
        ("text_length_filter", {}, "short", "is 5,"),
        ("average_line_length_filter", {}, "ab\ncde", "is 3,"),
        ("maximum_line_length_filter", {"max_len": 11}, "a\n" + "b" * 12, "is 12,"),
        ("words_num_filter", {"lang": "zh", "tokenization": True}, "我们喜欢学习。", "is 3,"),
        ("flagged_words_filter", {}, "order some viagra now", "is 0.25,"),
        ("stopwords_filter", {}, "the red fox runs", "is 0.25,"),
        ("language_id_score_filter", {"lang": "zh"}, ENGLISH, "en is not among zh"),
    ],
)
def test_filters_give_value_and_limit(name, parameters, text, expected):
    found = problem(step(name, **parameters), text)
    assert expected in found and bool(found) == bool(expected)


@pytest.mark.parametrize(
    ("text", "lang"),
    [
        ("Press Reset.", "en"),
        ("東京大學圖書館", "zh"),
        ("東京は日本の首都です。", "ja"),
        (FRENCH, "fr"),
    ],
)
def test_language_of_short_texts(text, lang):
    assert Draft(text).lang == lang


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("https://News.Spam.example:80/a", "blocked_domain"),
        ("https://notspam.example/a", ""),
        ("http://www.ok.example/seen/?utm_source=x#top", "blocked_url"),
        ("https://ok.example/bad-word.html", "blocked_url_substring"),
        ("https://ok.example/sex", "blocked_url_word"),
        ("https://essex.example/free", ""),
        ("https://ok.example/free-bet", "blocked_url_soft_words"),
        ("", ""),
    ],
)
def test_url_lists(url, reason):
    lists = {"domains": ["spam.example"], "urls": ["https://ok.example/seen"]}
    lists |= {"substrings": ["badword"], "words": ["sex"], "soft_words": ["free", "bet"]}
    assert problem(step("url", **lists), "text", url).partition(" ")[0] == reason


def test_a_huge_document_is_measured_in_pieces_to_the_same_effect(monkeypatch, prose):
    texts = prose(4000), prose(1000) * 4, "Buy now, and save. " * 9000

    def results():
        shares = [list(step("junk").measure(Draft(text)))[-1].value for text in texts]
        return shares, step("minhash_dedup").keys(Draft(texts[0]))

    shares, signature = results()
    for module in ("draft", "filters"):
        monkeypatch.setattr(f"synth.curate.cleaning.{module}.PIECE_CHARS", 20_000)
    assert results()[0] == pytest.approx(shares, abs=0.03)
    assert (results()[1] == signature).mean() > 0.97


def test_a_step_that_needs_the_whole_text_refuses_a_huge_one(monkeypatch):
    monkeypatch.setattr("synth.curate.cleaning.draft.MOST_CHARS_AT_ONCE", 100)
    with pytest.raises(Reject, match="too_large"):
        step("substring_dedup").keys(Draft(ENGLISH))
