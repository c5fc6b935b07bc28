"""`coward report` on experiments, and the tables of results in the manual."""
