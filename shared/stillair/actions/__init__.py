"""Changes to a stack that the scheduler, the operations and tasks all make."""
