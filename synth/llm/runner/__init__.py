"""Drives any model job: scheduling, order, budgets and the stall guard."""
