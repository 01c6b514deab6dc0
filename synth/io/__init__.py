"""Readers, writers, exports and the run folder."""
