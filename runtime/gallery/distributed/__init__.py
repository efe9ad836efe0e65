"""The stage on Ray's workers, for archives. The gallery keeps its one writer."""
