"""Published contact details stay, a person's go, and no placeholder is trained on."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import synth
from synth.text.pii import find_details, replace_pii
from synth.text.placeholders import without_placeholders

PUBLISHED = [
    "For help, email support@acme.com or call 1-800-555-0199.",
    "Customer service: +44 20 7946 0958",
    "If the kettle leaks, write to kettles@brightwell.co.uk and quote the serial number.",
    "## Contact\n\nPhone: (415) 555-2671\nEmail: hello@acme.io",
    "Technical support is available at (212) 555-0147 from 9 to 5.",
    "## Support\n\nCall 020 7946 0958 or write to acme.help@gmail.com.",
    "To order a new filter, call 312-555-0188.",
    "Questions about the warranty go to warranty-claims@acme.com.",
    "Acme Ltd, 12 Mill Road, Leeds. Tel: 0113 496 0000. Fax: 0113 496 0001.",
    "Report a gas leak at once on 0161 496 0123.",
    "Send the form to fernhollow@fernhollow.net and we will reply within two days.",
    "The IT help desk is on 415-555-0100, ext. 4.",
    "Call Poison Control at (202) 555-0122 if swallowed.",
    "You can reach the front office at 617-555-0142.",
    "# Kettle K2 manual\n\n## Troubleshooting\n\nIf the light stays red, call +44 1632 960123.",
    "Contact: uk@brightwell.com",
    "Email cloud-billing-eu@acme.com for invoices.",
    "Set the NTP server to 129.6.15.28.",
    "Open a browser and go to http://52.14.88.201 to register the device.",
    "The support address is help@acme.com and the support number is 415-555-0132.",
    "Need a spare part? Ring 01632 960456.",
    "如有问题，请拨打客服热线400-820-8820，或发邮件至service@haier.com。",
    "售后电话：010-62345678",
    "技术支持邮箱：techhelp01@acme.cn",
    "## 联系方式\n\n电话：0755-86013388\n传真：0755-86013399\n邮箱：acme@163.com",
    "制造商：宁波某某电器有限公司\n地址：宁波市江北区长兴路8号\n电话：0574-87654321",
    "如需购买滤芯，请致电021-58881234。",
    "若指示灯仍为红色，请联系售后（13800138000）。",
    "客服手机：13912345678",
    "24小时服务电话 95105555 或 020-38889999",
    "报修请拨打 0571-88886666。",
    "如需退货，请发送邮件至 returns@acme.cn。",
    "全国统一服务热线：800-810-8888；电子邮箱：acme2020@qq.com",
]
PERSONAL = [
    "Written by Jane Miller (jane.miller@acme.com).",
    "For support, call Tom Baker on 415-555-0188.",
    "My number is 415-555-0177, call me about the repair.",
    "Reviewed by mchen@acme.com",
    "Customer: Ann Lee, phone 212-555-0101, ann1987@gmail.com",
    "Support engineer Raj's mobile: +44 7700 900123",
    "Hi support, please call me back at 312-555-0166. Thanks, Bob",
    "From: dave@acme.com",
    "| Name | Phone |\n|---|---|\n| Ann Lee | 415-555-0111 |",
    "## Support\n\nAsk Priya (priya@acme.com) if you are stuck.",
    "The order was placed by a buyer at 646-555-0199.",
    "Login from 81.2.69.142 failed.",
    "Best regards,\nSam Ortiz\nSales\nAcme Inc\nTel: 415-555-0155\nsortiz@acme.com",
    "Support: john.smith@acme.com",
    "Tom in the service department is on 415-555-0144.",
    "Maintainer: jwilliams@acme.com",
    "Dr. Patel can be reached at (617) 555-0123.",
    "Questions? Email sarah@acme.com.",
    "Technical support contact: Maria Gomez, 305-555-0110",
    "联系人：张伟，电话：13812345678",
    "本手册由李娜编写（lina@acme.cn）。",
    "售后工程师王师傅：13712345678",
    "客户王芳来电反映漏水，回电号码021-58885678。",
    "请联系张经理 010-62341234",
    "我的邮箱是 88123456@qq.com",
    "收货人 刘洋 18612345678",
    "技术支持：陈刚 13512345678",
    "有问题找小李，电话 0755-86011111。",
    "客服小王的手机是13612345678。",
    "编写：zhangsan@acme.cn",
]


@pytest.mark.parametrize("text", PUBLISHED)
def test_published_details_stay(text):
    assert find_details(text) and replace_pii(text) == text


@pytest.mark.parametrize("text", PERSONAL)
def test_personal_details_go(text):
    assert find_details(text) and not find_details(replace_pii(text))


def test_an_address_in_code_goes_too():
    code = "```sh\ngit config user.email {}\nsystemctl start wg-quick@wg1.service\n```"
    assert replace_pii(code.format("ann.lee@fastpost.net")) == code.format("[EMAIL]")


@pytest.mark.parametrize(
    ("line", "stays"),
    [
        ("y = x@w.transpose()", True),
        ("h = self.x@self.weight", True),
        ("ssh anna@build.acme.com", True),
        ('url = "postgresql://app:changeme@db.acme.com/app"', True),
        ("stamp = 13812345678", True),
        ('card = "4242 4242 4242 4242"', True),
        ("API_KEY=YOUR_API_KEY_1234567890", True),
        ("secret = load_secret_from_vault_v2", True),
        ('owner = "ann.lee@fastpost.studio"', False),
        ("postgresql://app:q8Zr2LxT9@db.acme.com/app", False),
        ("ann.lee@fastpost.studio", False),
        ("From: ann.lee@fastpost.studio", False),
        ("mobile = 13812345678", False),
        ("张伟: 13812345678", False),
        ('token = "9fQ2xLw7Tz4Kd1Vb8Rn5Hc3M"', False),
    ],
)
def test_code_that_only_looks_like_a_detail_stays(line, stays):
    assert find_details(line)
    for code in (f"```\n{line}\n```", f"Use `{line}`."):
        assert (replace_pii(code) == code) == stays


def test_what_is_published_once_is_published_throughout():
    text = "Hotline: 415-555-0132\n\n# Notes\n\nSome words. Try 415-555-0132 again."
    assert replace_pii(text) == text


@pytest.mark.parametrize(
    ("text", "trained"),
    [
        ("Made by Ann Lee (ann.lee@acme.com) in 2020.", "Made by Ann Lee in 2020."),
        ("Call Ann Lee on 415-555-0111 or write to help@acme.com.", "Write to help@acme.com."),
        ("It holds 2 l. If it leaks, call Ann Lee on 415-555-0111.", "It holds 2 l."),
        (
            "容量为1.5升，可联系张伟13812345678，或拨打热线400-820-8820。",
            "容量为1.5升。拨打热线400-820-8820。",
        ),
        ("| Ann Lee | 415-555-0111 | 2 |", "| Ann Lee |  | 2 |"),
        ("It holds 2 l. Write to [email\xa0protected] today.", "It holds 2 l."),
        ("Press [PHONE] to pair. Then run `mail [EMAIL]`.", None),
        ("按[PHONE]键即可配对。", None),
    ],
)
def test_a_mix_trains_on_no_placeholder(quick_clean, tmp_path, text, trained):
    mixed = synth.mix([str(quick_clean([text], "default").path)], out=tmp_path / "mix")
    assert [document.text for document in mixed.records()] == [trained or text]


@given(st.lists(st.sampled_from([*"ab1 .,|#()`\n。，或", "[EMAIL]", "```\n", "- ", " or "])))
def test_no_placeholder_is_ever_left(parts):
    assert "[EMAIL]" not in without_placeholders("".join(parts), ["[EMAIL]"])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("| Name | Order | **Phone** |", "| Ann Lee | 20984471 |"),
        ("|姓名|订单|电话|", "|王芳|20984471|"),
    ],
)
def test_a_bare_number_under_a_phone_header_goes(header, row):
    table = f"Staff\n\n{header}\n|---|---|---|\n{row} %s |\n\nPart 62345678."
    assert replace_pii(table % "62345678") == table % "[PHONE]"


@pytest.mark.parametrize(
    "text",
    ["Support note: buyer phone %s.", "售后回访记录：买家电话 %s", "客服备注：收货人电话 %s"],
)
def test_a_customers_number_in_a_support_note_goes(text):
    assert replace_pii(text % "010-62341234") == text % "[PHONE]"


def test_a_person_in_one_row_of_a_table_costs_no_other_row_its_number():
    table = "## Support\n\n| Region | Phone | Email |\n|---|---|---|\n"
    table += "| Germany | +49 30 9018 2000 | %s |\n| Australia | +61 2 9374 4000 | anz@acme.io |"
    assert replace_pii(table % "jo.bloggs@acme.de") == table % "[EMAIL]"
