# For text with nobody's own contact details: keeps every address, and drops only exact copies.
steps:
  - unicode
  - whitespace
  - pii: {kinds: [id_number, bank_card, iban, api_key]}
  - junk
  - exact_dedup
