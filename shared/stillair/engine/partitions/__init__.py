"""The periods that partition keys stand for, and what a consumer has collected for a key."""
