"""The same round in other systems."""
