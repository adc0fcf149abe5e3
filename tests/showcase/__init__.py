"""A local stack with something on every page of the console, to look at and to photograph."""
