"""Taking events in, and bringing them to their consumers."""
