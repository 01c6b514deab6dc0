"""A thin layer over TRL and PEFT."""
