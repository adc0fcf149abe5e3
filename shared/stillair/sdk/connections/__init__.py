"""Variables, connections, and what reaches other systems through them: hooks and storage paths."""
