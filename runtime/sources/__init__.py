"""Recorders' layouts, times, video files and streams: all that gives frames."""
