# The nine stages of RefinedWeb (Penedo et al., 2023), for web crawls.
steps:
  # 1. The lists are short and model-written. For a real crawl, add `domains: blocklist.txt`.
  - url:
      substrings: [pornhub, xvideos, xhamster, youporn]
      words: [porn, porno, hentai, gangbang, milf]
      soft_words: [sex, xxx, escort, webcam, nude, casino, slots, betting, jackpot, viagra]
  # 2. The readers extract a page's main text; these two tidy it.
  - unicode
  - whitespace
  - language  # 3
  - repetition  # 4
  - quality  # 5
  - boilerplate_share  # 6
  - boilerplate
  - minhash_dedup: {keep_variants: false}  # 7. A crawl has thousands of pages from one template.
  - substring_dedup  # 8
  - url_dedup  # 9. Give the earlier dump first.
