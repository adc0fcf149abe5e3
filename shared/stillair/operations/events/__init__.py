"""Sending, reading and replaying asset events."""
