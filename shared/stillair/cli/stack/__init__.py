"""The commands for a stack as a whole."""
