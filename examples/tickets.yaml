name: tickets
columns:
  category: {choices: {billing: 40, shipping: 40, other: 20}}
  problem:
    by: category
    choices:
      billing: [a double charge, a refund that has not come, a wrong invoice]
      shipping: [a late parcel, a parcel left at the wrong door, a crushed box]
      other: [a login that fails, how to assemble it]
  lang: {choices: {en: 70, zh: 30}}
  product: [hose reel, hedge trimmer, wheelbarrow, pruning saw, compost bin, watering can]
  order: {number: [10000, 99999]}
  customer: {persona: people who buy garden tools online}
steps:
  ticket:
    prompt: >
      You are {{ customer }}. Write a message of two or three sentences to a garden shop's support
      about {{ problem }}. It concerns your {{ product }}, order {{ order }}. Give that order number.
      Reply with the message only.
    max_tokens: 200
  fields:
    prompt: "File this support ticket. The summary is one short sentence.\n\n{{ ticket }}"
    max_tokens: 150
    schema:
      type: object
      properties:
        category: {enum: [billing, shipping, other]}
        order: {type: integer}
        summary: {type: string}
      required: [category, order, summary]
      additionalProperties: false
checks:
  - {name: no_order_number, that: order | string in ticket}
  - {name: placeholder, of: ticket, without: '\[.+\]'}
  - {name: wrong_fields, that: fields.category == category and fields.order == order}
record:
  system: File the ticket as JSON, with its category, order and summary.
  user: "{{ ticket }}"
  assistant: "{{ fields | tojson }}"
