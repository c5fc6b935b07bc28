"""`coward report`: one self-contained page, from experiments or from a federation. It needs the `lab` extra."""
