"""What only type checkers need to know of the SDK."""
