"""Bringing images into a workspace: crawl and add."""
