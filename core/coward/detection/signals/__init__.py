"""What the default defence measures: the higher a score, the more suspicious. This module does not import torch."""

COLLISION, DIRECTION, OPPOSITION, SIZE = "collision", "direction", "opposition", "size"
"""Of the latest update."""
CONTRIBUTION, RECORD = "contribution", "record"
"""Of a site's recent rounds."""
WITH_OFFSETS = (COLLISION, DIRECTION)
"""A site's own scanner raises these in every round."""
SIGNALS = (COLLISION, DIRECTION, OPPOSITION, SIZE, CONTRIBUTION, RECORD, "retention")
"""With the one signal of `coward-paper`."""
