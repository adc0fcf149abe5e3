"""The scheduler: read, decide, write, send. It never imports user code.

A backup or a restore puts a *suspension* on the gate of `parallelism`, which every step reads anyway. An
invocation that has other work, such as events, reads it once. While it is in force the scheduler hands
events back to SQS, and a worker leaves its step to the scheduler. A backup's is a lease, during which wakes
are sent again with a delay. A restore's lasts until `release`, which wakes whatever is due, so wakes are
dropped.
"""
