# Documents (--input) to a training file. Name your model: --set encode.tokenizer=NAME
steps:
  - command: clean
  - command: generate self-qa
  - command: filter
    target: 1000
  - command: encode
    validation: 0.02
