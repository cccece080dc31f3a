"""Defaults that the command line and the library share. Importing them costs nothing."""

DEFAULT_MODEL = "vit_small_patch14_dinov2.lvd142m"
DEFAULT_RECIPE = "finetune"
HELD_OUT = 0.1
"""The share of each class that is carved out for a split that a dataset lacks."""
PREDICTED_CLASSES = 5
VISUALIZED_IMAGES = 2000
VISUALIZED_UNITS = 6
