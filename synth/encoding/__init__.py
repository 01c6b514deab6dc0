"""Chat templates, loss masks, packing and export."""
