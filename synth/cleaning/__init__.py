"""Corpus cleaning and mixing."""
