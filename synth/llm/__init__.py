"""Model backends, the journal and prompts."""
