"""Table repair and Text-to-SQL."""
