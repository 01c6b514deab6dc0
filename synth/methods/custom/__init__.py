"""`generate custom`: rows of the user's own kind, from a YAML spec."""
