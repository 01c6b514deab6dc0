# Keeps contact details and addresses, and the near-identical manuals of sibling products.
steps:
  - unicode
  - whitespace
  - pii: {kinds: [id_number, bank_card, api_key]}
  - junk
  - exact_dedup
