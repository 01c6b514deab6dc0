"""Tokenizer training, inspection and extension."""
