"""Running a try or a callback, and what its code can reach."""
