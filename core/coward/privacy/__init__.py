"""Differential privacy for a site's training data, through Opacus."""

from coward.errors import needing

with needing("privacy"):
    import opacus  # noqa: F401
