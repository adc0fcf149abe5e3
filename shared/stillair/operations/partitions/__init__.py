"""Reading partitions and their calendars, and moving them on by hand."""
