"""Files, settings and pages. Nothing here imports torch."""
