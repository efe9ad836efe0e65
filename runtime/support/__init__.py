"""Plumbing: files, logs, timing, and how a command ends."""
