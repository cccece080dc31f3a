"""Polite, bounded downloading."""
