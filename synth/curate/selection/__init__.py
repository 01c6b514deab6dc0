"""`synth select`: the best rows, with diversity and balance."""
