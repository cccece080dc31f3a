"""Density and diversity, cross-dataset generalisation, probes and audits."""
