"""The parts of training: from photographs to batches, and from batches to weights."""
