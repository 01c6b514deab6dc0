"""Requests, backends, the journal, prompts and the runner."""
