"""Finds the files and datasets that an input names, and reads their raw rows."""
