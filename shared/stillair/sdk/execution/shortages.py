"""What a worker has less of than an Airflow server: how each shows in an error, and its fix."""

import os
import re
import subprocess

FULL_DISK = (
    "The worker's disk is full. Write less at a time, or raise `disk` for the task's queue in stillair.toml."
)
NO_SHM = (
    "Lambda has no /dev/shm. Use a temporary file, or multiprocessing in a Python task itself, "
    "or route the task to a Fargate queue."
)
NO_FD = (
    "Lambda has no /dev/fd, which Bash's process substitution, <(...) or >(...), needs. "
    "Use a pipe or a temporary file, or route the task to a Fargate queue."
)
READ_ONLY = "On Lambda a task can write only under /tmp. Use its working directory, or Python's tempfile."
TMP_IS_CLEARED = "A try's files in /tmp are removed when it ends. Pass files between tasks through S3."

# Each pattern finds a shortage in an error, and leads to its fix.
FIXES = {
    "No space left on device|Disk quota exceeded|disk is full|No usable temporary directory": FULL_DISK,
    r"/dev/shm\b.*(No such file|not exist)|(No such file|not exist).*/dev/shm\b|\.SemLock\(": NO_SHM,
    r"/dev/fd/\d+.*(No such file|not exist)|(No such file|not exist).*/dev/fd/\d+": NO_FD,
    "Read-only file system": READ_ONLY,
    r"No such file or directory: '/tmp/(?!stillair-)": TMP_IS_CLEARED,
}
_SIGNS = re.compile("|".join(FIXES))
_SEARCHED_CHARACTERS = 500
_SUBSTITUTION = re.compile(r"([<>])\(")


def is_on_lambda() -> bool:
    """This is true in the local stack's functions too, so that what would fail on AWS fails there."""
    return "AWS_LAMBDA_FUNCTION_NAME" in os.environ


def shows_one(line: str) -> bool:
    return _SIGNS.search(line, 0, _SEARCHED_CHARACTERS) is not None


def substitutes_processes(bash: str, command: str) -> bool:
    """Bash's own parser decides, since `<(` is only text in quotes, comments and here-documents."""

    def parses(text: str) -> bool:
        checked = subprocess.run([bash, "-n"], input=os.fsencode(text), capture_output=True, check=False)
        return checked.returncode == 0

    spoiled, count = _SUBSTITUTION.subn(r"\1;(", command)
    return bool(count) and not parses(spoiled) and parses(command)
