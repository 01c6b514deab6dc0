"""`synth run`: a recipe's file, its steps, and how they are chained."""
