# Documents (--input) to a tuned model and its score. The teacher is --model, or the embedded one.
#   --set train.model=NAME     another student than the small default below
#   --set eval.source=FILE     your own test questions, in place of the teacher's
#   --set mix.general=FILE     your own general chats, in place of the built-in ones
#   --set more.enabled=true    a further round, on what the student gets wrong
steps:
  - command: clean
  # The test is written apart: by other prompts, and from the passages, not from training rows.
  - {command: generate self-qa, name: test, enabled: split, as_test: true, questions: 5, n: 120}
  - command: generate self-qa
    name: generate
    corpus: clean
    pairs: 12
    threshold: 0.85
  - command: filter
  # A training row that asks a test question goes.
  - {command: filter, name: split, copy: filter, decontaminate: test}
  - {command: generate restate, name: restate, enabled: false, corpus: clean, per_form: 1}
  - command: mix
    source: [split, restate, clean]
    general_share: 0.15
  - command: train
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    full: auto  # every weight of a small student, and a LoRA adapter on a large one
    train_on: everything  # a question holds much of its fact
    epochs: 4

  # The further round reads only the corpus.
  - command: generate self-qa
    name: more
    enabled: false
    copy: generate
    seed: 1
    student_model: train
  - {command: filter, name: filter-more, enabled: more, copy: filter, source: more}
  - {command: filter, name: split-more, enabled: more, copy: split, source: filter-more}
  - command: mix
    name: mix-more
    enabled: more
    copy: mix
    source: [split, split-more, restate, clean]
  - {command: train, name: train-more, enabled: more, copy: train}

  - {command: eval, source: test, closed_book: true, retrieve: clean}
  - command: report
