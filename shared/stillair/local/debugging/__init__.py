"""Running tries in the caller's own process, where a debugger and a test's mocks reach them.

Workers claim, supervise and report as ever. Only their host is replaced, by `relay.py`, which hands each
try to `stack.py` in the caller's process. `tries.py` runs it there, on the main thread.
"""
