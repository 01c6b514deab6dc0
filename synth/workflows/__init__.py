"""What chains stages: recipes and training rounds."""
