"""The launcher's side of container tasks: each image runs as a Fargate task of its own.

A container task's image is a Fargate task of its own, since two containers of one Fargate task would share
a role. The worker stores a `CONTAINER` item, puts the environment and the registry's login in Secrets
Manager under `containers@STACK/QUEUE/`, and wakes the scheduler, which tells the launcher. Any queue's
tasks can write that item, so the launcher checks it against a digest in the secrets' description. It then
registers a definition and calls `RunTask` with a token.

The launcher looks again by delayed messages, and the item's due time repairs a lost one. Once the try has
ended, however it ended, it stops the Fargate task and deletes the secrets, the definition, the log stream
and the item. A later try's container waits for that stop.

The task is rescheduled between looks, and `execute` runs again with its fields rendered anew. Results and
files are read back from the container's output, so the try's memo holds no output and no secret.
"""
