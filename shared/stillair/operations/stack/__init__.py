"""A stack as a whole: its queues, pools, secrets, alerts, audit log and health."""
