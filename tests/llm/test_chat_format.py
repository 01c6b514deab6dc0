from backend_calls import chat

from synth.llm.backends.chat_format import ChatFormat
from synth.llm.request import Reply


class MistralTokenizer:
    """As much of vLLM's as Synth may use: no template, and no table of added tokens."""

    all_special_ids, all_special_tokens = (1, 2, 3, 4), ("[INST]", "[/INST]", "[THINK]", "[/THINK]")

    def apply_chat_template(self, messages, tools=None, **options):
        if options.get("add_generation_prompt") and messages[-1]["role"] == "assistant":
            raise RuntimeError("the last message is the assistant's")
        answers = "".join(message["content"] for message in messages[1:])
        return [1, *messages[0]["content"].encode(), 2, *answers.encode()]

    def decode(self, ids):
        return "".join(self.all_special_tokens[n - 1] if n < 5 else chr(n) for n in ids)


def test_a_tokenizer_without_a_template_makes_the_prompt_itself():
    mistral = ChatFormat("mistral", MistralTokenizer(), None, {})
    prompt = mistral.prompt(chat("Hi"))
    assert (prompt.tokens, prompt.scored_tokens) == ([1, *b"Hi", 2], 0)
    assert mistral.prompt(chat("Hi", scored="Yes")).scored_tokens == 3
    reply = mistral.with_reasoning(Reply("HmNo"), prompt, [3, *b"Hm", 4, *b"No"])
    assert (reply.reasoning, reply.text) == ("Hm", "No")
