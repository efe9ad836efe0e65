"""Data sets, protocols and accuracy."""
