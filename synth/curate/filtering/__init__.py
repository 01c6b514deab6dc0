"""`synth filter`: rules, decontamination, semantic deduplication and the judge."""
