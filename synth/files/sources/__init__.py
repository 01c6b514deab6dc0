"""What an input names, and its raw rows."""
