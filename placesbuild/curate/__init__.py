"""Duplicates and screening."""
