"""Build an image dataset from the web, and measure how good it is."""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi. Each is imported on first use, so torch loads only if needed.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
