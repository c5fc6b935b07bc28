"""`coward`, the default defence. It starts at `method.py`, and `config.py` has its numbers and switches."""
