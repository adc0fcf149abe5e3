"""What keys stand for, and what a consumer has collected. Pure."""
