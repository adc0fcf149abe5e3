"""`stillair partitions`."""
