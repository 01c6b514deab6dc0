"""The dedup and filter stages."""
