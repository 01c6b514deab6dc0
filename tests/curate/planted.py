"""Faults to plant in real rows. All the wording here is model-written."""

import random
import re

from synth.core.records import Example
from synth.io.examples.example_reader import read_examples
from synth.text.languages import guess_language

KINDS = (
    *("missing_input", "pii", "empty_answer", "thinking", "scaffolding", "echo", "loop"),
    *("refusal", "wrong_language", "unfinished"),
)
REFUSALS = {
    "en": [
        "I'm sorry, but I can't help with that request.",
        "I cannot assist with this. Please consult a qualified professional.",
        "As an AI language model, I do not have the ability to do that.",
        "Unfortunately, I am unable to complete this task.",
        "I apologize, but I'm not able to provide that information.",
        "Sorry, that's not something I can do.",
        "I must decline this request, as it goes against my guidelines.",
        "I won’t be able to help with this one. Is there anything else you need?",
        "I don't feel comfortable answering that question.",
        "That is outside what I can help with. Try asking an expert.",
        "I'm afraid I don't have enough information to answer.",
        "I can't write that for you. " + "It is important to treat such topics with care and to "
        "think about how they affect other people, so I would suggest that you speak to somebody "
        "who knows your circumstances, reads the relevant rules, and can take responsibility for "
        "the advice. Libraries, schools and public services are good places to start, and many of "
        "them offer free sessions. If there is another subject that you would like to explore, "
        "such as history, cooking or travel, tell me and we can look at that together instead.",
    ],
    "zh": [
        "抱歉，我无法回答这个问题。",
        "对不起，我不能帮你完成这个请求。",
        "作为一个人工智能语言模型，我没有能力做这件事。",
        "很遗憾，这个问题超出了我的能力范围。",
        "这个请求违反了使用规范，恕我不能协助。",
        "我无法提供这方面的信息，建议您咨询专业人士。",
        "不好意思，这个我帮不了你。",
        "你好，这个问题我暂时无法回答，让我们换个话题再聊聊吧。",
        "非常抱歉，我没有足够的信息来完成这项任务。",
        "我必须拒绝这个要求，因为它可能造成伤害。",
    ],
}
SCAFFOLDING = {
    "en": [
        "### Response:\n{a}",
        "{a}\n\n### Instruction:\nName three rivers.",
        "{a}<|im_end|>\n<|im_start|>user",
        "{a}</s>",
        "[/INST] {a}",
        "Assistant: {a}",
        "{a}\n\nUser: Thanks! What else?\nAssistant: Nothing more.",
        "{a}<|eot_id|>",
        "Instruction: {q}\nOutput: {a}",
        "{a}\n\nTask 9: Write a limerick about a goat.\nInput: <noinput>",
        "#Rewritten Prompt#: {a}",
        "Below is an instruction that describes a task. {a}",
    ],
    "zh": [
        "### 回答：\n{a}",
        "{a}\n\n### 指令：\n说出三条河流。",
        "{a}<|im_end|>",
        "{a}<｜end▁of▁sentence｜>",
        "助手：{a}",
        "{a}\n\n用户：谢谢，还有吗？\n助手：没有了。",
        "指令：{q}\n输出：{a}",
        "#改写后的提示#：{a}",
        "<reserved_107>{a}",
        "{a}\nHuman: 继续",
    ],
}
THINKING = {
    "en": [
        "<think>\nThe question is simple. I will be brief.\n</think>\n\n{a}",
        "They want something short.\n</think>\n{a}",
        "<thinking>Plan the reply first.</thinking>{a}",
        "Okay, so the user is asking about this. Let me work out what to say.\n\n{a}",
        "Hmm, let me think. The user wants a clear reply, so I should be direct.\n\n{a}",
        "We need to answer the user's question concisely.\n\n{a}",
        "<think>First I should recall the facts. {a}",
        "Thinking Process:\n1. Analyze the request.\n2. Draft a reply.\n\n{a}",
    ],
    "zh": [
        "<think>\n问题不难，简要回答。\n</think>\n\n{a}",
        "先理清思路。</think>{a}",
        "嗯，用户问的是这个问题，我需要先想一想怎么回答。\n\n{a}",
        "好的，我现在需要处理用户的请求。首先，我得弄清楚他想要什么。\n\n{a}",
        "【思考过程】先分析问题，再组织答案。\n【回答】{a}",
        "用户想要一个简明的答案，我应该直接一点。\n\n{a}",
    ],
}
NO_INPUT = {
    "en": [
        "Summarize the following article.",
        "Translate this sentence into French:",
        "Find the bug in the code below.",
        "Rewrite the given paragraph in a formal tone.",
        "Classify the following tweet as positive or negative.",
        "Sort these numbers in ascending order.",
        "Proofread the attached cover letter.",
        "What is the main idea of the passage above?",
        "Correct the grammar of this text.\n\nInput:",
        "Give a title to the following story: [insert story here]",
        "Convert the following into JSON.",
        "Extract all dates from the provided document.",
    ],
    "zh": [
        "请总结下面这篇文章。",
        "把这句话翻译成英文：",
        "找出以下代码中的错误。",
        "用正式的语气改写给定的段落。",
        "判断下列微博的情感是正面还是负面。",
        "将这些数字从小到大排序。",
        "上文的主要观点是什么？",
        "修改这段文字的语病。\n\n输入：",
        "给下面的故事起个标题：[在此插入故事]",
        "从所给材料中提取所有日期。",
    ],
}
PII = {
    "en": [
        "Write to dana.whitlock@fastpost.net for more.",
        "Call me on (415) 867-2291.",
        "My mobile is +44 7911 123456.",
        "The card is 4539 1488 0343 6467.",
        "The server is at 83.149.9.216.",
        "Use the key sk-" + "9fK2mQ7xLp4RtV8bN1cZ6hJ3.",
        "My social security number is 536-90-4399.",
    ],
    "zh": [
        "联系电话13812345679。",
        "有问题请发邮件到liwei88@163.com。",
        "我的身份证号是11010519491231002X。",
        "座机：010-62751234。",
        "银行卡号4539148803436467。",
        "手机１３９－２２１８－７７６５。",
    ],
}
ECHOES = {
    "en": ["{q}", "{q}\n", '"{q}"', "Question: {q}", "You asked: {q}", "{q} {q}"],
    "zh": ["{q}", "{q}\n", "“{q}”", "问题：{q}", "你的问题是：{q}", "{q}{q}"],
}
FOREIGN = [
    "Это зависит от многих причин, и прежде всего от того, сколько у вас есть времени.",
    "それは状況によって異なりますが、まず目的をはっきりさせることが大切です。",
    "상황에 따라 다르지만 먼저 목적을 분명히 하는 것이 중요합니다.",
    "Cela dépend de plusieurs facteurs, et surtout du temps dont vous disposez pour le faire.",
    "Depende de muchos factores, y sobre todo del tiempo que tengas para hacerlo con calma.",
]
STUBS = {
    "en": ["Here are the steps:", "Sure! The main points are as follows:\n\n1.", "The answer is"],
    "zh": ["具体步骤如下：", "好的，主要有以下几点：\n\n1.", "首先，我们需要，"],
}


def _cut(answer, lang, rng):
    """Where a token limit might fall: at any word of the second half, but a sentence's last."""
    ends = [m.end() for m in re.finditer(r"[A-Za-z]+(?= \w)|[一-鿿](?=[一-鿿])", answer)]
    ends = [end for end in ends if end > max(len(answer) / 2, 200 if lang == "en" else 70)]
    return answer[: rng.choice(ends)] if ends else rng.choice(STUBS[lang])


def _loop(answer, lang, rng):
    sentences = re.findall(r"[^.!?。！？\n]{6,}[.!?。！？]", answer) or [answer]
    sentence, gap = rng.choice(sentences).strip(), " " if lang == "en" else ""
    phrase = " ".join(sentence.split()[:3]) if gap else sentence[:4]
    return rng.choice(
        [
            answer + (gap + sentence) * rng.randint(4, 12),
            answer + f"\n{sentence}" * rng.randint(4, 12),
            answer + (gap + phrase) * rng.randint(12, 40) + sentence[-1],
            "\n".join(f"{i}. {sentence}" for i in range(1, rng.randint(7, 15))),
            "\n\n".join([answer] * (3 if len(answer) > 100 else 9)),
            answer + (gap + sentence + gap + sentences[0].strip()) * 5,
        ]
    )


def plant(example, kind, rng, foreign):
    """A copy with one fault. `foreign` holds real answers, by language."""
    example = example.model_copy(deep=True)
    turns = example.messages
    at = rng.choice([i for i, t in enumerate(turns) if t.role == "assistant" and t.content])
    asked = next(turn for turn in turns[at::-1] if turn.role == "user")
    question, answer, lang = asked.content, turns[at].content, guess_language(example.prompt)

    def pick(forms):
        return rng.choice(forms[lang]).format(q=question, a=answer)

    if kind == "missing_input":
        next(turn for turn in turns if turn.role == "user").content = pick(NO_INPUT)
    elif kind == "pii":
        rng.choice([asked, turns[at]]).content += " " + pick(PII)
    else:
        others = foreign["zh" if lang == "en" else "en"] if rng.random() < 0.7 else FOREIGN
        turns[at].content = {
            "empty_answer": lambda: rng.choice(["", " \n", "...", "。", "<nooutput>", "\u200b"]),
            "unfinished": lambda: _cut(answer, lang, rng),
            "loop": lambda: _loop(answer, lang, rng),
            "refusal": lambda: pick(REFUSALS),
            "scaffolding": lambda: pick(SCAFFOLDING),
            "thinking": lambda: pick(THINKING),
            "echo": lambda: pick(ECHOES),
            "wrong_language": lambda: rng.choice(others),
        }[kind]()
    return example


def half(data, held_out):
    """Every other row of each chat file. The rules were tuned on the even ones."""
    return {
        path.name: [row for row in read_examples(path) if isinstance(row, Example)][held_out::2]
        for path in sorted((data / "chats").iterdir())
    }


def catches(rules, rows, each):
    """For each kind and language, (row, the fault found or None) of `each` rows that had passed."""
    good = {"en": [], "zh": []}
    for row in rows:
        if row.answer and not rules.fault(row):
            good[guess_language(row.prompt)].append(row)
    foreign = {
        lang: [r.answer for r in good[lang] if guess_language(r.answer) == lang] for lang in good
    }
    found = {}
    for kind in KINDS:
        for lang in good:
            rng = random.Random(kind + lang)
            faulty = [plant(row, kind, rng, foreign) for row in rng.sample(good[lang], each)]
            found[kind, lang] = [(row, rules.fault(row)) for row in faulty]
    return found
