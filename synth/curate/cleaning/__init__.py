"""`synth clean` and `synth classifier`."""
