"""Chooses a training's method, rate, batch and precision from the student and the machine."""

from collections.abc import Iterator
from dataclasses import dataclass

from synth.core.errors import SynthError
from synth.core.memory import gigabytes
from synth.llm.weights import overflows_in_float16
from synth.training.tuning.machine import Machine
from synth.training.tuning.options import JOINED_LOGITS, PASS_TOKENS, FloatType, Setup, Tuning
from synth.training.tuning.student import Student

USUAL_ROW = 512  # the tokens to reckon with before any row is encoded
_SMALL_MODEL = 1_000_000_000  # up to this many parameters, "auto" trains them all
_LIBRARIES = 1_300_000_000  # the bytes that a process takes for torch and its buffers
_FUSED_LOGITS = 1024 * 32768  # about as many as TRL's fused head holds at once


@dataclass(frozen=True)
class Sizing:
    """One training that is to be fitted to a machine."""

    tuning: Tuning
    student: Student
    machine: Machine
    is_dpo: bool = False
    longest: int = USUAL_ROW  # tokens in a row

    def choose(self) -> Setup:
        """The fastest setup that fits in memory. What the user has set stays, or is refused."""
        methods = [bool(self.tuning.full)]
        if self.tuning.full == "auto":
            methods = [True, False] if 0 < self.student.parameters <= _SMALL_MODEL else [False]
        setups = [setup for full in methods for setup in self._setups(full)]
        if fitting := next(filter(self._fits, setups), None):
            return fitting
        raise SynthError(self._too_large(setups[-1]))

    def memory(self, setup: Setup) -> int:
        """An estimate of the peak in bytes: on each GPU, or of all processes with none."""
        student, width = self.student, 4 if setup.compute_type == "float32" else 2
        weights = student.parameters * (4 if setup.weight_type == "float32" else 2)
        adapter = student.adapter_parameters * self.tuning.lora_rank
        trained = student.parameters if setup.full else adapter
        # The gradient and Adam's two moments, a copy to compute with, and one to exchange.
        each_trained = 12 + (2 if width == 2 else 0) + (4 if setup.processes > 1 else 0)
        held = weights + trained * each_trained + (0 if setup.full else 4 * adapter)

        tokens = setup.micro_batch * self.longest * (2 if self.is_dpo else 1)
        logits = min(tokens * student.vocabulary, _FUSED_LOGITS)
        if setup.joins_rows:
            tokens = max(PASS_TOKENS, self.longest)
            logits = tokens * student.vocabulary
        # Norms and residuals stay in 32 bits, and an adapter keeps a copy of each input.
        each_token = student.activations * (1.5 * width + (1 if setup.full else 2))
        if setup.recomputes:  # each layer's input, and one layer whole with its gradients
            each_token = 4 * student.layers * student.hidden_size + 2 * each_token / student.layers
        one = int(_LIBRARIES + held + tokens * each_token + 12 * logits)
        return one if self.machine.gpus else one * setup.processes

    def _fits(self, setup: Setup) -> bool:
        return self.memory(setup) <= self.machine.memory

    def _setups(self, full: bool) -> Iterator[Setup]:
        """The possible setups, from the fastest to the one that takes the least memory."""
        tuning, machine, compute_type = self.tuning, self.machine, self._compute_type()
        processes, batch_size = self._batch()
        share = batch_size // processes
        sizes = [n for n in range(min(tuning.micro_batch, share), 0, -1) if not share % n]
        may_join = machine.is_cpu and processes == 1 and not self.is_dpo
        has_room = max(self.longest, PASS_TOKENS) * self.student.vocabulary <= JOINED_LOGITS
        setup = Setup(
            full=full,
            learning_rate=tuning.learning_rate or self._learning_rate(full),
            batch_size=batch_size,
            micro_batch=sizes[0],
            processes=processes,
            compute_type=compute_type,
            # Small updates vanish in 16 bits, so whatever is trained is held in 32.
            weight_type="float32" if full else compute_type,
            recomputes=not machine.is_cpu,  # a CPU is short of time before memory
            joins_rows=may_join and has_room and tuning.micro_batch >= Tuning().micro_batch,
        )
        yield setup
        yield (setup := setup.model_copy(update={"recomputes": True}))
        for size in sizes:
            yield (setup := setup.model_copy(update={"joins_rows": False, "micro_batch": size}))
        if not full and compute_type == "float32":
            yield setup.model_copy(update={"weight_type": "bfloat16"})

    def _batch(self) -> tuple[int, int]:
        """The processes, and the rows of a step. The default grows to a multiple of them."""
        size, gpus = self.tuning.batch_size, self.machine.gpus
        processes = self.tuning.processes or gpus or 1
        if 0 < gpus < processes:
            raise SynthError(f"There are {gpus} GPUs for {processes} processes. Ask for fewer.")
        multiple = size + -size % processes
        if multiple != size and "batch_size" in self.tuning.model_fields_set:
            fewer = max(n for n in range(1, processes) if not size % n)
            raise SynthError(
                f"A batch size of {size} does not divide among {processes} "
                f"{'GPUs' if gpus else 'processes'}. Make it {multiple}, or set the processes "
                f"to {fewer}."
            )
        return processes, multiple

    def _compute_type(self) -> FloatType:
        if self.machine.has_bfloat16:
            return "bfloat16"
        takes_half = self.machine.gpus and not overflows_in_float16(self.student.model_type)
        return "float16" if takes_half else "float32"

    def _learning_rate(self, full: bool) -> float:
        """For every weight it falls with the size: 3e-4 up to 135M parameters, 2e-5 from 2B."""
        if self.is_dpo:
            return 2e-6 if full else 2e-5
        if not full:
            return 2e-4
        scaled = 3e-4 * 135e6 / (self.student.parameters or float("inf"))
        return float(f"{min(3e-4, max(2e-5, scaled)):.2g}")

    def _too_large(self, least: Setup) -> str:
        student, machine = self.student, self.machine
        remedies = ["choose a smaller model"]
        if least.full and any(map(self._fits, self._setups(full=False))):
            remedies.insert(0, "leave out 'full' to train a LoRA adapter, which fits")
        if self.longest > USUAL_ROW:
            remedies.append(f"lower the maximum length (a row has {self.longest:,} tokens)")
        if not machine.gpus:
            remedies.append("use fewer processes" if least.processes > 1 else "free some memory")
        room = "a GPU here has {}" if machine.gpus else "{} is free"
        remedy = ", or ".join(remedies)
        return (
            f"Training {'every weight of' if least.full else 'a LoRA adapter on'} {student.name} "
            f"({student.parameters / 1e9:.2g}B parameters) needs about "
            f"{gigabytes(self.memory(least))} of memory, and "
            f"{room.format(gigabytes(machine.memory))}. {remedy[0].upper()}{remedy[1:]}."
        )
