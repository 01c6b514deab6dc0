"""Data generation, one module per published method."""
