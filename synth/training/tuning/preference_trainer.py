"""TRL's DPOTrainer on pairs whose two chats are already encoded and masked."""

from typing import Any

import torch
from trl import DPOTrainer

from synth.core.statistics import interval
from synth.training.encoding.samples import IGNORED
from synth.training.tuning.options import SIDES

_REFERENCE = ("ref_chosen_logps", "ref_rejected_logps")


def collate(pairs: list[dict[str, Any]]) -> dict[str, Any]:
    """As TRL's own collator, but with the masks that `encode` verified."""

    def padded(column: str, value: int) -> Any:
        rows = [torch.tensor(pair[f"{side}_{column}"]) for side in SIDES for pair in pairs]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=value)

    ids = padded("input_ids", -1)
    batch = {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}
    batch["completion_mask"] = (padded("labels", IGNORED) != IGNORED).long()
    known = (name for name in _REFERENCE if name in pairs[0])
    return batch | {name: torch.tensor([pair[name] for pair in pairs]) for name in known}


class PreferenceTrainer(DPOTrainer):  # type: ignore[misc]
    def _prepare_dataset(self, dataset: Any, *_: Any) -> Any:
        return dataset

    def margins(self, model: Any, pairs: Any) -> list[tuple[float, float]]:
        """For each pair, how much likelier its chosen answer is: in all, and token by token."""
        found, was_training = [], model.training
        model.eval()
        for pair in pairs or ():
            batch = self._prepare_inputs(collate([pair]))
            mask = batch.pop("completion_mask").bool()
            with torch.no_grad():
                logits = model(**batch, use_cache=False).logits
            sums = [
                -torch.nn.functional.cross_entropy(
                    row[:-1][trained[1:]].float(), ids[1:][trained[1:]], reduction="sum"
                ).item()
                for row, ids, trained in zip(logits, batch["input_ids"], mask, strict=True)
            ]
            chosen, rejected = mask[:, 1:].sum(1).tolist()
            found.append((sums[0] - sums[1], sums[0] / chosen - sums[1] / rejected))
        model.train(was_training)
        return found


def accuracies(before: Any, after: Any) -> dict[str, Any]:
    """Shares of held-out pairs, each with its 95% interval."""

    def share(values: list[float]) -> list[float]:
        wins = [0.5 if value == 0 else float(value > 0) for value in values]
        return [round(x, 4) for x in (sum(wins) / len(wins), *interval(wins, range(len(wins))))]

    return {
        "pairs": len(after),
        # DPO's implicit reward. The untuned model ties on every pair, and so scores a half.
        "reward": share([new[0] - old[0] for old, new in zip(before, after, strict=True)]),
        "likelier_before": share([margin[1] for margin in before]),
        "likelier_after": share([margin[1] for margin in after]),
    }
