"""Splits, export and the dataset card."""
