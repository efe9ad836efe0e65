"""From a recorder's folder to the people seen in it."""
