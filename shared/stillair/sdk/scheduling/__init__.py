"""The arguments that decide when a task or a run starts, stops or is tried again."""
