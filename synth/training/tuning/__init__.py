"""`synth train`: a thin layer over TRL and PEFT."""
