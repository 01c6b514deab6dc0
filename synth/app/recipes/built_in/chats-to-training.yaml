# Existing chats (--input) to a training file. Name your model: --set encode.tokenizer=NAME
steps:
  - command: dedup
  - command: filter
  - command: encode
    overflow: turns
    validation: 0.02
