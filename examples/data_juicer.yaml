process:
  - clean_links_mapper:
  - whitespace_normalization_mapper:
  - text_length_filter: {min_len: 100}
  - word_repetition_filter: {lang: en, rep_len: 5, max_ratio: 0.3}
  - image_size_filter: {max_size: 124KB}   # Synth does not have this one
  - document_deduplicator: {lowercase: true}
