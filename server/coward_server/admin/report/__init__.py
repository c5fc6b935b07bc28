"""`coward report` on a federation: one self-contained page."""
