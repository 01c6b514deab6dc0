"""Language profiles, and algorithms on plain text."""
