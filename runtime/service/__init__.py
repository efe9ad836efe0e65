"""`qareid serve`: HTTP, live events and notifications."""
