"""Drawing output for people. A command prints a plain table itself, and all else through these modules."""
