"""Scoring models on questions with reference answers."""
