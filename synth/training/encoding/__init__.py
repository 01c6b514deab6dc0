"""Chat templates, loss masks and packing."""
