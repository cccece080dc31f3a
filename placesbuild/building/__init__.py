"""Every stage in order, from one manifest."""
