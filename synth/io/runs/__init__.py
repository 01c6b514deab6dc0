"""The run folder, its manifest and progress."""
