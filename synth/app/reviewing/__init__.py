"""The page on which a person accepts, rejects and edits records."""
