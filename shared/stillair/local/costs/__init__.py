"""What the local stack's functions would use and cost on AWS. See `docs/internals/performance.md`."""
