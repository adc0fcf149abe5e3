"""The bodies and replies that several modules of `routes/` share."""
