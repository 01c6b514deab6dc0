"""A stage that asks a model."""

from dataclasses import replace

from synth.core.options import Common, Incidental, Location
from synth.io.runs.run import Run
from synth.io.runs.stage import Stage
from synth.io.sources.paths import expand
from synth.llm.model import Model, ModelChoice
from synth.llm.runner.budget import Budget
from synth.llm.runner.execute import execute
from synth.llm.runner.job import Job


class ModelStage(Stage):
    """Its `execute` builds a `Job`, and hands that to `run_job`."""

    model: ModelChoice = None
    budget: Incidental[Budget | None] = None
    prompts: Common[Location | None] = None
    """a folder of JOB/LANG/STEP.jinja files that replace shipped prompts"""
    dry_run: Incidental[bool] = False
    """show the prompts and the likely cost, and send nothing"""
    update: Incidental[bool] = False
    """go on in a folder whose model, input or prompts have changed"""

    def spends(self) -> bool:
        return True

    def may_change(self) -> bool:
        return Model.of(self.model).retry_failed

    def run_job(self, job: Job) -> Run:
        """Run `job` into --out, which must be none of the job's inputs, or else the stage's."""
        inputs, settings = job.inputs or self.inputs(), {**self.settings(), **job.settings}
        job = replace(job, command=self.name, inputs=[*inputs, *expand(inputs)], settings=settings)
        return execute(job, self.out, self.model, self.budget, self.dry_run, self.update)
