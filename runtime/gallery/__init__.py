"""Stored sightings, and the people that they belong to."""
