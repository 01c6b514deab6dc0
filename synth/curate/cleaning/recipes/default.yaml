# Gentle, for your own documents: a short but real one stays.
steps:
  - unicode
  - whitespace
  - pii
  - junk
  - exact_dedup
  - minhash_dedup
