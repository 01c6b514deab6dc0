"""What users meet: the command line, recipes, the report and the review page."""
