"""Guesses at a reply's next tokens, copied from its own prompt and beginning."""

_LONGEST_MATCH = 4  # tokens


def draft(tokens: list[int], most: int) -> list[int]:
    """What followed the last earlier place that ends as `tokens` do. A short match gives less."""
    text = "".join(map(chr, tokens))
    for size in range(_LONGEST_MATCH, 0, -1):
        if (at := text.rfind(text[-size:], 0, -1)) >= 0:
            return tokens[at + size :][: min(most, 2 * size - 1)]
    return []
