"""A federation's settings, and the file that holds them."""
