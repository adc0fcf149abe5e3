"""One module for each command, named after it. `cli/main.py` lists the few that share a module."""
