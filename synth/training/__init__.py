"""From records to a scored model: tokenizers, `encode`, `train` and `eval`."""
