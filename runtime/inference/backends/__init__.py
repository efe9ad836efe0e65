"""The back ends that run a bundle."""
