"""Learning from a teacher: what it is shown, what it says, and the losses that copy it."""
