"""What the default defence measures: the higher a score, the more suspicious. This module does not import torch."""

COLLISION, DIRECTION, OPPOSITION, SIZE = "collision", "direction", "opposition", "size"
"""Of the latest update."""
CONTRIBUTION, RECORD = "contribution", "record"
"""Of a site's recent rounds."""
COLLUSION = "collusion"
"""The contribution that a site shares with another, where they do not vouch for each other."""
COMBINED = "combined"
"""Of the contribution and the latest update together."""
WITH_OFFSETS = (COLLISION, DIRECTION)
"""A site's own scanner raises these in every round."""
SIGNALS = (COLLISION, DIRECTION, OPPOSITION, SIZE, CONTRIBUTION, RECORD, COLLUSION, COMBINED, "retention")
"""With the one signal of `coward-paper`."""
