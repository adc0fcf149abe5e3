"""A stack as a whole: its queues, pools, alerts and health."""
