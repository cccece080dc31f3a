"""Density and diversity, cross-dataset generalisation, probes, audits and training runs."""
