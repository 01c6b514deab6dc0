"""Whether an answer is right, for `eval`, `--verify` and the student's check."""
