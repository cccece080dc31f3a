"""The whole job on synthetic scenes served from loopback."""
