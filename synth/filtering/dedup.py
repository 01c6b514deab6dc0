"""`synth dedup`: Self-Instruct's ROUGE-L test on any examples."""

from collections import defaultdict
from typing import Annotated

from synth.files.examples.example_reader import read_examples
from synth.files.sources.paths import expand, fingerprint
from synth.options import Columns, Input, Out, Source, about, command
from synth.records import Example, Rejection, digest, preference_of, sensor_files
from synth.rules.filter_rules import FilterRules
from synth.runs.folder import open_run
from synth.runs.run import Run
from synth.text.rouge_pool import RougePool


@command
def dedup(
    source: Input,
    *,
    out: Out,
    threshold: Annotated[
        float, about("drop a row whose ROUGE-L F1 with an earlier one is above this", ge=0, le=1)
    ] = 0.7,
    against: Annotated[
        Source | None, about("also drop rows that are close to these, which are not written")
    ] = None,
    columns: Columns = None,
) -> Run:
    """Drop near-duplicate examples by ROUGE-L over their user turns.

    Of each group, it keeps the first that filter's rules would pass, or else the first.
    """
    settings = {"source": source, "threshold": threshold, "against": against, "columns": columns}
    inputs = [*expand(source), *expand(against or ())]
    # The same question about another picture, or with the opposite label, is another example.
    pools: dict[tuple[object, ...], RougePool] = defaultdict(lambda: RougePool(threshold))
    pairs = defaultdict[str, set[str]](set)
    with open_run(out, "dedup", settings, kind="example", inputs=inputs) as run:
        run.manifest.hashes["source"] = fingerprint(source)
        if against:
            run.manifest.hashes["against"] = fingerprint(against)
            unread = []
            for record in read_examples(against, columns, must_have_columns=False):
                if isinstance(record, Rejection):
                    unread.append(record.detail)
                else:
                    pools[_group(record)].add(_asked(record), _named(record))
            if unread:
                note = f"Unreadable rows in --against: {len(unread):,}. The first: {unread[0]}."
                run.manifest.notes.append(note)

        def repeated(example: Example) -> str:
            match = pools[_group(example)].admit(_asked(example), _named(example))
            if example.rejected and (not match or _asked(example) in pairs):
                # One prompt may have several pairs, as in a ranked set.
                known, pair = pairs[_asked(example)], digest(example.content())
                match = match if pair in known else None
                known.add(pair)
            return f"ROUGE-L {match.score:.3f} with {match.key}" if match else ""

        # Sound rows go first, or a refusal would displace a good answer and then be filtered out.
        rules, rows = FilterRules(), read_examples(source, columns)
        sound = {x.id: repeated(x) for x in rows if isinstance(x, Example) and not rules.fault(x)}
        for record in read_examples(source, columns):
            if isinstance(record, Rejection):
                run.reject(record)
            elif detail := sound[record.id] if record.id in sound else repeated(record):
                run.reject(
                    Rejection(stage="dedup", reason="near_duplicate", detail=detail, record=record)
                )
            else:
                run.keep(record)
    return Run(out)


def _asked(example: Example) -> str:
    return "\n".join(example.said_by("user"))


def _group(example: Example) -> tuple[object, ...]:
    return (preference_of(example), *example.media, *sensor_files(example))


def _named(example: Example) -> str:
    origin = ", ".join(filter(None, (example.meta.source, example.meta.place)))
    return f"{example.id} ({origin})" if origin else example.id
