"""What is stored and sent: each kind of item, its guarded writes, and how it is looked up. No I/O."""
