"""Data-Juicer's text operators, under its names and with its defaults."""
