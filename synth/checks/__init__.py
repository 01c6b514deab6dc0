"""What decides whether a record is good: rules, the support check, scorers and the judge."""
