"""INT8 ranges, quantised graphs and score thresholds."""
