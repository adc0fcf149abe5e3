"""The rules for an asset event: where it goes, and how it counts there."""
