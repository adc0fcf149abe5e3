"""`--task-profile`: users' code reaches a real AWS account, while the stack stays on this machine."""
