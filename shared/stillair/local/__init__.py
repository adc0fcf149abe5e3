"""The whole stack on one machine: moto, pollers that call the real handlers, and a clock that can jump.

- The API and the console share moto's port. A request becomes API Gateway's event for the real function, of
  which three run at once.
- Pollers follow the template's batch sizes, `batchItemFailures`, visibility timeouts and dead-letter
  queues. They and the tick can be switched off through Lambda's and EventBridge Scheduler's APIs.
- Each bucket that an asset watches is made, and reports its new objects to the events queue.
- A Lambda environment is a single-threaded process, which is killed at its timeout. All end with the hub,
  even one that is killed by SIGKILL.
- A jump of the clock stops at the end of each sensor's rest, until that worker rests again or ends, so that
  it renews its lease. Messages and ticks wait for the jump to finish.
- The stack's own DynamoDB and SQS clients check, serialize and retry as botocore does, but send unsigned
  requests over a plain socket. Clients that task code makes are unchanged.
- A container task runs with this machine's architecture unless it names one, with Fargate's memory limit
  and no AWS credentials. It is removed when its try ends or the stack stops, unless the stack is killed.
  The next `dev` then removes it.
- `dev` folds its journals into `state.backup` at a clean stop, and whenever they outgrow both it and 32 MB.
  All objects are held in memory. The switches of triggers and the tick, multipart uploads under way, and
  buckets' policies are not kept.
"""
