"""The SQLite file, and the signatures and vectors in it."""
