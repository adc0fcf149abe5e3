"""Assets, their schedules, and the events that tasks read and emit."""
