"""Where user code runs, always in a child process: tasks, callbacks, watchers, custom mappers and parsing.

`jobs.py` claims a job, and `supervisor.py` sees it through. The `host.py` process has one of its `keepers.py`
fork a `try_process.py` for each try, whose calls `services.py` answers. `purity.py` decides which DAG files
may stay loaded between tries.

The supervisor is the function's own process. It masks and logs output, answers the try's calls, holds its
XComs as text, and writes the result. A second thread renews the lease and looks for a stop, so no call can
starve it. A poke-mode sensor rests there, and is rescheduled when the function's time runs short.

The host stops each try at a time that the supervisor keeps moving on in shared memory. Afterwards the try's
processes and files are removed, and so is an unpacked bundle that it has changed.

A keeper's first call of a C function that is not known to be harmless ends it before the call has any
effect, and so would a crash. The try then loads the file in the ordinary way. A file's first try waits for
at most 0.5 s of CPU of this. Missing files and the folders on `sys.path` are checked again before each try.
"""
