# Seed tasks (--input, or the built-in ones) to a filtered dataset.
steps:
  - name: grow
    command: generate self-instruct
    n: 300
  - name: evolve
    command: generate evol-instruct
  - command: filter
    source: [grow, evolve]
    target: 1000
