"""The rules for an asset event: where it goes, how it counts there, and when its partition becomes a run."""
