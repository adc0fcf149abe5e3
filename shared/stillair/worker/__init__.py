"""Where user code runs, always in a child process: tasks, callbacks, watchers, custom mappers and parsing.

`jobs.py` claims a job, and `supervisor.py` sees it through. The `host.py` process forks a `try_process.py`
for each try, whose calls `services.py` answers.
"""
