# Seed tasks (--input, or the built-in ones) to a filtered dataset.
#   --set train.enabled=true   also train a student, and score it against the untuned one
#   --set train.model=NAME     another student than the small default below
#   --set eval.source=FILE     your own test requests, in place of held-out generated ones
steps:
  - name: grow
    command: generate self-instruct
    n: 300
  - name: evolve
    command: generate evol-instruct
  - command: filter
    source: [grow, evolve]
    target: 1000

  - command: split
    enabled: train
    by: family  # a task and those evolved from it stay on one side
    never_empty: true
  - command: train
    name: train
    enabled: false
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    full: auto
  - command: eval
    enabled: train
    metric: win-rate  # the teacher judges
  - command: report
    enabled: train
