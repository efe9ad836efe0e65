"""`qareid doctor`: what this machine can run, why not more, and what mends that."""
