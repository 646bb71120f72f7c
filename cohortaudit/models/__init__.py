"""Shapley values that need the model itself, to set beside cohort Shapley."""
