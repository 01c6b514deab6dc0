"""Files for other trainers."""
