"""Search services, a file for each."""
