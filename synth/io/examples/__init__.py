"""Reading conversations in other people's formats."""
