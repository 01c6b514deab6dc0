"""`generate --train`: Humpback and SELF-ALIGN with the fine-tuning that the papers have."""

from collections.abc import Iterator

from synth.errors import StoppedEarly, SynthError, unknown
from synth.llm.model import Model
from synth.llm.weights import weights_identity
from synth.methods.backtranslation import Backtranslation
from synth.methods.generation import generation_job
from synth.methods.self_align import SelfAlign
from synth.methods.strategy import Strategy
from synth.records import Example, Message
from synth.runner.preview import preview_job
from synth.runs.folder import RunWriter
from synth.runs.run import Run
from synth.text.languages import guess_language
from synth.training.launch import require_trainer
from synth.workflows.rounds import SERVED, Loop, Rounds, variant

_REMEDIES = {
    "low_score": "Lower --min-score, or give a stronger --judge-model.",
    "no_verdict": "The model gave no scores. Name a --judge-model that can.",
    "cut_off": "The backward model does not stop. Use more seeds, or raise --max-tokens.",
}


def backtranslation(method: Backtranslation, loop: Loop) -> None:
    """Every model starts from the base. The journal gives later iterations the instructions."""
    tags: Backtranslation = variant(method, system_tags=True)
    seeds = [_tagged(seed, tags, is_seed=True) for seed in method.seed_pairs]
    loop.training_set("backward", _reversed_seeds(method, loop))
    if not loop.judge:
        loop.training_set("forward-0", seeds)
    backward = loop.model("backward")
    forward = loop.judge or loop.model("forward-0")
    iterations = 1 if loop.judge else loop.rounds.iterations  # its scores would not change
    trained_on: list[str] = []
    for number in range(1, iterations + 1):
        curated = loop.generate(f"curated-{number}", variant(method), loop.n, backward, forward)
        pairs = [pair for pair in _examples(curated) if not pair.meta.extra.get("is_seed")]
        if not pairs:
            counts = curated.manifest.counts
            remedies = (remedy for reason, remedy in _REMEDIES.items() if reason in counts.reasons)
            remedy = next(remedies, "Use more seeds, or a stronger --model.")
            raise StoppedEarly(
                f"Iteration {number} kept no pair to train on ({counts.commonest(3)}). {remedy}"
            )
        if trained_on == (trained_on := [pair.id for pair in pairs]):
            same = f"Iteration {number} kept the same pairs, so forward-{number - 1} is final."
            loop.run.manifest.notes.append(same)
            return
        loop.training_set(f"forward-{number}", [*seeds, *(_tagged(pair, tags) for pair in pairs)])
        if number < iterations or not loop.rounds.elsewhere:  # no step asks the last model
            forward = loop.model(f"forward-{number}")
        else:
            export = loop.export_command(f"forward-{number}")
            loop.run.manifest.notes.append(f"For the final model, tune the base on:\n{export}")


def _reversed_seeds(method: Backtranslation, loop: Loop) -> Iterator[Example]:
    """Each answer, in the very prompt that a segment will get, followed by its instruction."""
    job = generation_job(method, None, loop.prompts)
    for seed in method.seed_pairs:
        variables = {**job.variables, "pairs": [], "text": seed.answer, "heading": ""}
        prompt = job.prompts.render("backward", guess_language(seed.prompt), variables)
        instruction = Message(role="assistant", content=seed.prompt)
        yield Example(id=seed.id, messages=[*map(Message.model_validate, prompt), instruction])


def _tagged(pair: Example, tags: Backtranslation, is_seed: bool = False) -> Example:
    pair = pair.model_copy(deep=True)
    pair.meta.lang, pair.meta.extra["is_seed"] = guess_language(pair.prompt), is_seed
    tag = Message(role="system", content=tags.system_for(pair))
    pair.messages = [tag, *(turn for turn in pair.messages if turn.role != "system")]
    return pair


def self_align(method: SelfAlign, loop: Loop) -> None:
    brief = variant(method, verbose_pass=False, turns=1 if method.verbose_pass else method.turns)
    principled = loop.generate("principled", brief, loop.n, loop.base, loop.judge)
    loop.training_set("engraved", _examples(principled))
    engraved = loop.model("engraved")
    if method.verbose_pass:
        loop.carry_over(principled)
        cloning = variant(method, verbose_from=principled.path)
        cloned = loop.generate("verbose", cloning, None, engraved, loop.judge)
        if faulty := sum("verbose_failed" in row.meta.extra for row in cloned.records()):
            loop.run.manifest.notes.append(
                f"Brief answers kept, as the verbose one was faulty: {faulty:,} of {cloned.kept:,}."
            )


def _examples(run: Run) -> list[Example]:
    return [record for record in run.records() if isinstance(record, Example)]


def prepare(method: Strategy, rounds: Rounds, base: Model, judged: bool) -> Strategy:
    """Refuse what cannot work before anything is spent, and give the strategy of the loop."""
    if isinstance(method, Backtranslation):
        if method.turns > 1:
            raise SynthError("A backward model cannot hold a chat. Leave out --turns or --train.")
        if judged and "forward-0" in rounds.tuned:
            raise SynthError("--judge-model stands in for forward-0. Name only one of them.")
        forward = [1] if judged else range(rounds.iterations + 1)
        names = ["backward", *(f"forward-{number}" for number in forward)]
        method = variant(method, demonstrations=0)
    elif isinstance(method, SelfAlign):
        if method.verbose_from:
            raise SynthError("--train makes the answers for its verbose pass. Omit --verbose-from.")
        names = ["engraved"]
    else:
        raise SynthError("Only backtranslation and self-align have --train. See synth train.")
    for name in rounds.tuned.keys() - set(names):
        raise unknown("round in --tuned:", name, names)
    for model in rounds.tuned.values():
        if base.kind != "openai" and not SERVED.fullmatch(model):
            weights_identity(model, {})  # refuses a name that is no model
    if rounds.elsewhere:
        return method
    if base.kind == "openai":
        raise SynthError(
            "A model behind a server cannot be trained here. Use --backend local or vllm, or add "
            "--train-elsewhere: the run then writes each round's training set for synth export, "
            f"and goes on when you name the model that you tuned, as in --tuned {names[0]}=MODEL."
        )
    if "revision" in base.engine:
        raise SynthError("--train takes no revision. Download it, and give the folder as --model.")
    require_trainer(rounds.trainer)
    return method


def run_loop(method: Strategy, loop: Loop) -> None:
    # A bad corpus must show before the first training, not after it.
    preview_job(generation_job(variant(method), loop.n, loop.prompts), loop.run.path)
    try:
        if isinstance(method, Backtranslation):
            backtranslation(method, loop)
        elif isinstance(method, SelfAlign):
            self_align(method, loop)
    except StoppedEarly:
        loop.publish()
        raise
    except KeyboardInterrupt:
        loop.publish()
        loop.run.manifest.status = "interrupted"
        raise
    loop.publish()


def note_form(method: Strategy, run: RunWriter, rounds: Rounds | None, update: bool) -> None:
    """Say in the manifest which form of the method runs, and keep one from replacing another."""
    old = run.previous
    if old and old.counts.kept and not update and (rounds or "rounds" in old.stats):
        same_method = old.settings.get("strategy") == run.manifest.settings["strategy"]
        if not (same_method and rounds and "rounds" in old.stats):
            raise SynthError(
                f"Changed since {run.path} was made: {'--train' if same_method else 'strategy'}. "
                "Add --update to go on there, or use another --out."
            )
    if not isinstance(method, Backtranslation | SelfAlign):
        return
    form, words = "prompts", "prompts alone, an approximation of the paper; --train is the full one"
    if rounds and rounds.elsewhere:
        form, words = "tuned_elsewhere", "in full, with models tuned elsewhere"
    elif rounds:
        form, words = "trained", "in full, with its training rounds"
    run.manifest.stats["form"] = form
    run.manifest.notes.append(f"Form of the method: {words}.")
