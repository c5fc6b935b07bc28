"""The watermark: its planting set, its triggers, and planting it in a model."""
