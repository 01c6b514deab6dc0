"""Every reason for which a record is dropped, with one sentence that explains it to a user.

Help, `--skip`, docs/rules.md, the report and the review page all read `SENTENCES`.
A rule with a test function of its own is defined there: the function's name is the reason, and
its docstring's first line is the sentence. The tables below define the other reasons.
"""

from collections.abc import Collection, Iterable, Mapping

from synth.checks.rules import (
    answering,
    call_values,
    degenerate,
    grounding,
    leaks,
    loops,
    structured,
    wording,
    wrong_language,
)
from synth.core.errors import unknown

_TESTS = (
    *(wording.missing_input, wording.empty_answer, wording.apology, wording.refusal),
    *(wording.source_reference, wording.blocked_word, wrong_language.wrong_language),
    *(degenerate.echo, degenerate.unfinished, leaks.scaffolding, leaks.thinking),
    *(loops.loop, grounding.unsupported_number),
    *(structured.bad_tool_call, structured.broken_json, call_values.invented_value),
    *(answering.misses_question, answering.repeats_question),
)
_TESTED = {test.__name__: (test.__doc__ or "").partition("\n")[0] for test in _TESTS}

_REPLIES = {
    "cut_off": "The reply stopped at its length limit (see --max-tokens).",
    "empty_reply": "The model's reply is empty.",
    "only_thinking": "The model reasoned and gave no answer in time (see --thinking-tokens).",
    "prompt_too_long": "The prompt does not fit in the model's context.",
    "refused": "The model or its server refused the request.",
    "request_failed": "The server gave an error for this request, and answered others.",
    "no_reply": "The request ran out of retries, and the next run asks again.",
    "no_verdict": "The reply has no yes, no or score where one was asked for.",
    "unparsed": "The reply lacks a part that the prompt asked for.",
    "invalid_shape": "The reply did not fit its declared schema, even after the retries.",
    "invalid_tool_call": "The reply calls an unknown tool, or gives arguments that do not fit.",
    "not_english": "The row is not in English, which is all that the embedded model knows.",
    "unreadable_image": "An image for the prompt cannot be read.",
    "over_limit": "A pattern, schema or template is past its limit of size or time on this row.",
}

_METHODS = {
    "too_short": "The instruction or passage is under its shortest allowed length.",
    "too_long": "The instruction, passage or encoded chat is over its longest allowed length.",
    "duplicate": "It repeats an earlier record or a seed, or comes too close to one.",
    "low_score": "The judge scored it under --min-score.",
    "has_media": "It has media files, and this step takes only text.",
    "no_instruction": "The row has no user turn.",
    "no_answer": "The chat has no answer where this step needs one.",
    "marked_bad": "An answer is marked as not to be trained, and this step cannot leave it out.",
    # Self-Instruct
    "leading_punctuation": "The instruction starts with a mark other than a quote or a bracket.",
    "output_equals_input": "The output only copies the instruction or its input.",
    "ends_in_colon": "The input or the output breaks off at a colon.",
    "empty_output": "The instance has no output.",
    "repeated_instance": "An earlier instance of the task has the same input.",
    "conflicting_outputs": "The task's instances give one input two different outputs.",
    "too_many_instances": "The task already has --max-instances examples.",
    # Evol-Instruct
    "copied_prompt": "The evolved task copies the labels of the evolving prompt.",
    "copied_demonstration": "The evolved task takes wording from the prompt's worked examples.",
    "lost_input": "The evolved task is much shorter than its parent, or has lost its input.",
    "second_input": "The evolved task invents an input beside the one that it has.",
    "no_gain": "The evolved task adds next to nothing, or the judge finds it equal to its parent.",
    "repetitive": "The passage or the answer is padded with repeats of itself.",
    # SELF-ALIGN
    "bad_topic": "The topic is too long to be one.",
    "repeated_topic": "This type of question has had the topic before.",
    "no_principle": "The model's notes name no principle.",
    "exemplar_leak": "The answer has an exemplar's subject, and the question does not.",
    "no_caveat": "No model could know the answer, yet it neither admits a limit nor asks back.",
    "not_longer": "The verbose answer is no longer than the brief one.",
    "dropped_caveat": "The brief answer admits a limit, and the verbose one does not.",
    # From documents and captions
    "no_passage": "The document has no text under its headings, or the question has no passage.",
    "repeated_passage": "The same passage came earlier.",
    "not_a_question": "The question is missing, a fragment, or a sentence copied from the passage.",
    "no_subject": "The question does not name what it is about, so it cannot stand alone.",
    "too_many_questions": "The model wrote more questions than --questions.",
    "unsupported_words": "The answer has a name, or mostly words, that its source lacks.",
    "unsupported": "Its support from the source is under --min-support, or it gives no answer.",
    "false_premise": "The question takes for granted what its passage does not bear out.",
    "other_answer": "Asked the question again, the model gives another answer, or none.",
    "changed_code": "The answer has code that is not its passage's own.",
    "one_passage": "The question was to need two passages, and one of them answers it.",
    "answerable": "The question was to have no answer, and a passage gives one.",
    "already_known": "The student answers the question rightly already.",
    "misquoted": "The quoted evidence is not in the passage word for word.",
    "no_distractor": "There are too few other passages that lack the answer.",
    "copies_passage": "The restatement is nearly the passage itself.",
    "bad_heading": "The passage's heading is missing, in capitals, or a site's navigation.",
    "mid_thought": 'The passage leans on the section before it, as with "However, ...".',
    "markup": "The passage is mostly links or CSS, or has HTML or images outside code.",
    "copies_text": "The instruction copies its passage, or is over half as long.",
    "copies_seed": "The instruction repeats that of a demonstration.",
    "media_mark": "The text has a mark such as <image> with no file to go with it.",
    # A task
    "other_label": "Asked again, and not shown the label, the model gives another.",
    "not_in_input": "An extracted value does not stand in its input word for word.",
    "bad_pattern": "The pattern's gaps are not the schema's fields, or it cannot be filled.",
    "no_gap": "The pattern has a value in its own words, where it should have a gap.",
    "several_turns": "The logged call has a history or tool calls of its own.",
    # A spec
    "template_failed": "A template of the spec could not be filled from this row.",
    "empty_turn": "A turn of the spec's record came out empty.",
    # Tool use
    "repeated_call": "The same call is made twice.",
    "wrong_call": "The judge doubts that the calls do what the user asked.",
    "function_failed": "Your function raised an error on the call's arguments.",
    "tool_fits": "The request was to need no tool, and the judge finds that one fits.",
    "nothing_missing": "The request was to lack an argument, and has it, or gets no question.",
    # Constraints
    "broke_constraint": "No answer met all of the request's constraints.",
    "not_an_answer": "The answer meets the constraints, but the judge finds the request unmet.",
    # Several answers to one prompt
    "failed_check": "The answer did not pass --verify.",
    "undecided": "Neither a rule nor a judge could tell whether the answer is right.",
    "not_chosen": "Another answer to the same prompt was kept.",
    "no_majority": "No result was reached by over half of the --samples.",
    "tie": "No answer is clearly worse than the best one.",
    "judge_disagrees": "In one of the two orders, the judge did not prefer the chosen answer.",
    "same_answers": "The pair's chosen and rejected answers are the same.",
    "no_pair": "It has no rejected answer beside its chosen one.",
    # --turns
    "nothing_to_ask": "The simulated user has no further question.",
    "repeated_turn": "The new turn nearly repeats an earlier one.",
}

_FILTER = {
    "no_score": "It lacks a number in the column that --by names.",
    "pii": "It has a person's email, phone or IP address, an ID, card or account number, or a key.",
    "placeholder": "It gives a mark such as [EMAIL] for a fact, and no template was asked for.",
    "contaminated": "It overlaps with a set given to --decontaminate, or with the task's test.",
    "semantic_duplicate": "The request means the same as an earlier one.",
    "near_duplicate": "Its wording is nearly that of an earlier record.",
}

_EVAL = {
    "no_reference": "The row lacks the reference answer, choices or tests that its check needs.",
}

_TABLES = {
    "below_threshold": "The model said no, or was not sure enough.",
    "no_value": "The model does not know the cell's value.",
    "not_a_value": "The value is far longer than the column's, or has words where it has numbers.",
    "no_candidate": "No other row shares any text with this one.",
    "not_a_record": "The row is a total, a row of units, or the header again.",
    "forbidden_sql": "The query does more than read tables, or depends on chance or the clock.",
    "invalid_sql": "SQLite refuses the query, or it has a string in double quotes.",
    "too_slow": "The query runs past --query-seconds.",
    "result_too_large": "The result has over --max-rows rows, or takes too much memory.",
    "empty_result": "The query gives no rows, only NULL, or one row of zeros.",
    "reads_no_table": "The query reads none of the tables.",
}

_READERS = {
    "invalid_json": "The line is not JSON, or has bytes outside the file's encoding.",
    "unknown_columns": "No column holds an instruction or messages.",
    "malformed_row": "The row does not have the form of a record.",
    "not_a_call": "The log's row is no chat with a model: it is a span or an embedding, say.",
    "incomplete_log": "The log lacks a part of the call: it was redacted, shortened or not kept.",
    "above_header": "The row stands above the header, and was taken for a title.",
    "empty_file": "The file is empty.",
    "unsupported_format": "Synth does not read this kind of file here.",
    "unreadable": "The file is damaged, cut short, or not text.",
    "encrypted": "The file needs a password.",
    "too_large": "It is over a limit of size: --max-document-mb, or that of its format or a step.",
    "needs_ocr": "Most of the PDF's pages are scans, and OCR is off or not installed.",
    "http_error": "The archived page came with an error status.",
    "empty": "The document has no text, or none is left.",
    "no_text": "The row has no column of text.",
    "no_media": "The caption comes with no media path.",
    "no_caption": "The media file comes with no caption.",
}

_MEDIA = {
    "missing_media": "The file that it names is not on this machine.",
    "small_image": "The image or video is narrower or lower than --min-side.",
    "short_media": "The sound, video or sensor table is too short.",
    "silent": "The sound is never louder than --silence-db.",
    "same_image": "An earlier record has nearly the same image, and the same question.",
    "not_depth": "It is named as a depth map, but holds no distances in 16 or 32 bits.",
}

_ENCODE_AND_EXPORT = {
    "template_error": "The chat template refuses the chat.",
    "template_drops_text": "The chat template would leave out a message or a tool call.",
    "unsure_mask": "It cannot be verified which tokens belong to the answers.",
    "no_stop_token": "An answer has no token that ends it.",
    "nothing_trained": "No token would be left to train on.",
    "roles_not_alternating": "A role speaks twice, the assistant opens, or a system turn is late.",
    "cannot_hold": "The format has no place for a tool call, text beside one, or a stray mark.",
}

_CLEAN = {
    "crashed": "It crashed the process that was reading or cleaning it.",
    "exact_duplicate": "An earlier document has the same text.",
    "url_duplicate": "An earlier document has the same address.",
    "substring_duplicate": "Too little is left once the passages seen earlier are cut.",
    # The filters' measures
    "blocked_domain": "Its address is under a listed domain.",
    "blocked_url": "Its address is listed.",
    "blocked_url_substring": "Its address contains a listed string.",
    "blocked_url_word": "Its address has a listed word.",
    "blocked_url_soft_words": "Its address has two or more of the listed soft words.",
    "other_language": "It is in none of the languages to keep.",
    "language_score": "Its language cannot be told surely enough.",
    "letters": "It has no letter or digit.",
    "garbled": "Too much of it is wrongly decoded characters.",
    "symbols": "Too much of it is symbols.",
    "repeated_text": "Nearly all of it is one stretch of text, repeated.",
    "char_count": "It has too few or too many characters.",
    "word_count": "It has too few or too many words.",
    "text_length": "It has too few or too many characters.",
    "average_line_length": "Its lines are too short or too long on average.",
    "maximum_line_length": "Its longest line is too short or too long.",
    "alphanumeric_ratio": "Too little or too much of it is letters and digits.",
    "special_character_ratio": "Too much or too little of it is spaces, digits and marks.",
    "character_repetition_ratio": "Too much of it is its commonest runs of characters.",
    "word_repetition_ratio": "Too much of it is repeated runs of words.",
    "flagged_word_ratio": "Too many of its words are flagged ones.",
    "stop_word_ratio": "Too few of its words are the common ones that prose has.",
    "paragraph_duplicate": "Too little is left once the paragraphs seen earlier are cut.",
    "operator_error": "A step raised an error on it.",
    "token_count": "It has too few or too many tokens.",
    "perplexity": "The language model finds it too unlikely, or too likely.",
    "quality_score": "Your classifier scores it too low.",
    "no_column": "It lacks the column, or the number, that the step looks at.",
    "other_value": "One of its columns, or its file's suffix, is not among those to keep.",
    "column_value": "The number in one of its columns is outside the limits.",
    "word_length": "Its words are too short or too long on average.",
    "sentence_length": "Its sentences are too short or too long on average.",
    "hashes_per_word": "It has too many # signs.",
    "ellipses_per_word": "It has too many ellipses.",
    "bullet_lines": "Too many of its lines start with a bullet.",
    "ellipsis_lines": "Too many of its lines end with an ellipsis.",
    "words_with_letters": "Too few of its words have a letter.",
    "stop_words": "It has too few of the common words that prose has.",
    "sensitive_words": "It has too many of the listed words.",
    "boilerplate_words": "Too many of its words are in menus, notices and the like.",
    "repeated_lines": "Too many of its lines repeat earlier ones.",
    "repeated_paragraphs": "Too many of its paragraphs repeat earlier ones.",
    "repeated_line_chars": "Too much of its text is in repeated lines.",
    "repeated_paragraph_chars": "Too much of its text is in repeated paragraphs.",
    **{f"top_{n}gram": f"Too much of it is one phrase of {n} words." for n in range(2, 5)},
    **{f"repeated_{n}grams": f"Too much of it is repeated {n}-word runs." for n in range(5, 11)},
}

SENTENCES: Mapping[str, str] = {
    **(_TESTED | _REPLIES | _METHODS | _FILTER | _EVAL),
    **(_TABLES | _READERS | _MEDIA | _ENCODE_AND_EXPORT | _CLEAN),
}


def skipped_rules(names: Iterable[str], known: Collection[str]) -> frozenset[str]:
    """The rules that `--skip` names, spelt as in `known`. An unknown name is an error.

    Letter case and dashes do not matter, and one argument may hold several names with commas.
    """
    spellings = {_plain(rule): rule for rule in known}
    skipped = set()
    for name in names:
        for word in [name] if name in known else name.replace(",", " ").split():
            if word not in known and _plain(word) not in spellings:
                raise unknown("rule", word, known)
            skipped.add(word if word in known else spellings[_plain(word)])
    return frozenset(skipped)


def _plain(name: str) -> str:
    return name.lower().replace("-", "_")
