"""The commands that make a project, and run it on this machine."""
