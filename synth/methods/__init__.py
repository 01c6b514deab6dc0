"""`synth generate`, and one file for each published method."""
