import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.text.pii import find_pii, replace_pii

KEY = "sk-" + "a1B2c3D4" * 4


@pytest.mark.parametrize(
    ("before", "value", "after", "kind"),
    [
        ("请联系", "zhang.san@example.cn", "获取", "EMAIL"),
        ("Write to ", "a+b@mail.fastpost.org", ".", "EMAIL"),
        ("邮箱：", "li＠fastpost．com", "，", "EMAIL"),
        ("张伟（", "13812345678", "）", "PHONE"),
        ("Ann (", "415-555-2671", ")", "PHONE"),
        ("Ann (", "+44 7700 900123", ")", "PHONE"),
        ("他的", "13812345678", "打不通", "PHONE"),
        ("是", "１３８１２３４５６７８", "。", "PHONE"),
        ("是", "+86 138-1234-5678", "。", "PHONE"),
        ("他家", "010-62345678", "转", "PHONE"),
        ("张经理", "（0755）86013388", "转", "PHONE"),
        ("电话：", "62345678", "。", "PHONE"),
        ("Try ", "(415) 555-2671", ".", "PHONE"),
        ("Try ", "1-415-555-0199", " now", "PHONE"),
        ("Try ", "+44 20 7946 0958", " now", "PHONE"),
        ("Call me at ", "415 555 2671", ".", "PHONE"),
        ("来自", "116.62.114.14", "的请求", "IP_ADDRESS"),
        ("His IP is ", "5.9.8.7", ".", "IP_ADDRESS"),
        ("from ", "2a02:8108:4860::7a31", " today", "IP_ADDRESS"),
        ("身份证", "11010519491231002X", "已登记", "ID_NUMBER"),
        ("SSN ", "123-45-6789", ".", "ID_NUMBER"),
        ("卡号", "4111111111111111", "已冻结", "BANK_CARD"),
        ("card ", "4111 1111 1111 1111", " 123", "BANK_CARD"),
        ("IBAN ", "DE89 3704 0044 0532 0130 00", ", by May", "IBAN"),
        ("账号", "GB82WEST12345698765432", "收款", "IBAN"),
        ("to ", "fr14 2004 1010 0505 0001 3m02 606", " AND", "IBAN"),
        ("密钥是", KEY, "请保管", "API_KEY"),
        ('api_key = "', "9f8e7d6c5b4a39281706f5e4", '"', "API_KEY"),
    ],
)
def test_replaced(before, value, after, kind):
    assert replace_pii(before + value + after) == f"{before}[{kind}]{after}"


@pytest.mark.parametrize(
    "text",
    [
        "From 1990-1995, 2001–2010 and 2019 2020 2021 2022, pages 1234-1256.",
        "售价13800000000元，或￥13812345678，共1,234,567.89美元。",
        "Version 2.10.45.1, v1.2.3.4, Chrome 120.0.6099.109, 版本号：3.45.1.2, torch==2.50.1.0",
        "5.2.1.3 试验方法见 4.1.2.2。",
        "The router is 192.168.1.1, 10.0.0.254, 172.16.5.4 or 127.0.0.1, mask 255.255.255.0.",
        "编号110105194912310021，4111111111111112。",
        "On 2023-01-15 12:30:45, call 2024-01-02. pi is +3.14159265358, ISBN 978-7-111-54742-6.",
        "logo@2x.png, git@github.com:a/b, task-specific-fine-tuning-of-models",
        "systemctl start getty@tty3.service, ssh-agent@main.socket; npm i vue@3.4.x",
        "Install the driver 27.20.100.96, or firmware 4.61.2.10 or later.",
        "显卡驱动 31.0.15.37 及以上。",
        "first.last@example.com, ops@mail.example.org, 203.0.113.7 and DE89 3704 0044 0532 0130 01",
        "token = self_attention_layer_12(x)",
    ],
)
def test_left_alone(text):
    assert replace_pii(text) == text


def test_kinds_and_allow_list():
    text = "张伟+86 139 0000 1111，手机13812345678，Wei@Acme.com，bob@other.com"
    allowed = replace_pii(text, allow=["139-0000-1111", "@acme.com"])
    assert allowed == "张伟+86 139 0000 1111，手机[PHONE]，Wei@Acme.com，[EMAIL]"
    assert (
        replace_pii(text, ["email"]) == "张伟+86 139 0000 1111，手机13812345678，[EMAIL]，[EMAIL]"
    )


@given(st.lists(st.sampled_from([*"0138 .-+()@:aX电话１", "13812345678", "a@b.cn", KEY])))
def test_matches_are_ordered_and_disjoint(parts):
    text = "".join(parts)
    edges = [edge for found in find_pii(text) for edge in found[1:]]
    assert [0, *edges, len(text)] == sorted([0, *edges, len(text)])


def test_accents_apostrophes_and_labels_that_touch_a_number():
    text = "josé@corp.com, o'brien@corp.com, Tel13812345678, 加wx13812345678, SN13812345678"
    assert replace_pii(text) == "[EMAIL], [EMAIL], Tel[PHONE], 加wx[PHONE], SN13812345678"
