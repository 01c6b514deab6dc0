"""The reasons for which a record is dropped, and their tests."""
