"""Detectors and the tracker: frames in, tracklets out."""
