"""Files and settings. Nothing here imports torch."""
