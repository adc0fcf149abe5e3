"""For teams to test their own DAGs. `docs/how-to/test-and-debug.md` lists what is public."""
