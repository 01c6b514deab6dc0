"""The devices that a training would run on."""

import subprocess
import sys
from dataclasses import dataclass

import orjson

from synth.core.errors import SynthError, require
from synth.core.memory import free_memory, return_freed_memory

# In a process of its own: one that has started CUDA can no longer fork, as vLLM does.
_ASK_GPUS = """
import json, torch
cards = [torch.cuda.get_device_properties(n) for n in range(torch.cuda.device_count())]
bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
print(json.dumps([len(cards), min(card.total_memory for card in cards), bfloat16]))
"""


@dataclass(frozen=True)
class Machine:
    gpus: int
    # The smallest GPU's whole memory, as a teacher may hold some only for now. With no GPU, the
    # main memory that is free.
    memory: int
    has_bfloat16: bool  # in hardware: emulation is several times slower
    is_cpu: bool = False  # neither a GPU nor another accelerator, such as Apple's


def this_machine() -> Machine:
    torch = require("torch", "train")
    if not torch.cuda.device_count():
        return_freed_memory()  # such as a teacher's, which ran in this process
        is_cpu = not torch.accelerator.is_available()
        return Machine(0, free_memory(), is_cpu and torch.cpu._is_avx512_bf16_supported(), is_cpu)
    asked = subprocess.run([sys.executable, "-P", "-c", _ASK_GPUS], capture_output=True, text=True)
    if asked.returncode:
        cause = asked.stderr.strip().rpartition("\n")[2].rstrip(".")
        raise SynthError(
            f"PyTorch cannot use the GPUs ({cause}). Check the driver, or set "
            "CUDA_VISIBLE_DEVICES to nothing to train on the CPU."
        )
    return Machine(*orjson.loads(asked.stdout.splitlines()[-1]))
