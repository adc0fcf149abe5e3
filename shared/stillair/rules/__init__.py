"""The scheduling rules: what is known and the time go in, and a plan comes out. Pure."""
