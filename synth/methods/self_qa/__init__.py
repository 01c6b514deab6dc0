"""Self-QA: the paper's algorithm, and with --pairs one that asks about every fact."""
