"""Workspaces and the cache: the only package that speaks SQL."""
