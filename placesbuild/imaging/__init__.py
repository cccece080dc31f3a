"""Decoding and measuring images."""
