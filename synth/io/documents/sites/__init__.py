"""The sources of documentation sites, read as the sites show them."""
