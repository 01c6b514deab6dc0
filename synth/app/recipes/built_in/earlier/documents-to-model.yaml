# The steps of a folder that release 0.2.0 began. Its test is a part of its rows.
steps:
  - command: clean
  - command: generate self-qa
    name: generate
    pairs: 8
    threshold: 0.85
  - command: filter
  - command: split
    by: question  # a test question's fact stays in training, in other wordings
    test: 0.1
    never_empty: true
  - command: generate restate
    name: restate
    corpus: clean
    per_form: 1
  - command: mix
    source: [split/train, restate, clean]
    general_share: 0.1
  - command: train
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    full: auto  # every weight of a small student, and a LoRA adapter on a large one
    train_on: everything  # a question holds much of its fact
    epochs: 3

  # The further round reads only the corpus. Its rows that equal a test question are held out too.
  - command: generate self-qa
    name: more
    enabled: false
    copy: generate
    corpus: clean
    seed: 1
    student_model: train
  - {command: filter, name: filter-more, enabled: more, copy: filter, source: more}
  - {command: split, name: split-more, enabled: more, like: split, source: filter-more}
  - command: mix
    name: mix-more
    enabled: more
    copy: mix
    source: [split/train, split-more/train, restate, clean]
  - {command: train, name: train-more, enabled: more, copy: train}

  - command: eval
    source: split/test
    closed_book: true
  - command: report
