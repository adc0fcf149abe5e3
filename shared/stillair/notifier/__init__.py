"""Sending alerts. The notifier is a function of its own, so that a slow receiver holds up nothing else."""
