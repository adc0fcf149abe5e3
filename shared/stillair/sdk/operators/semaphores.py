"""multiprocessing's locks, and so its pools and queues, with no /dev/shm.

Python makes each lock a named semaphore, which is a file there. An unnamed semaphore in shared memory
does the same, and Python's own lock type can wrap one.

A task's other Python gets a copy of this file, so it imports nothing of ours and nothing recent.
"""

from __future__ import annotations

import _multiprocessing  # type: ignore[import-not-found]
import _posixshmem  # type: ignore[import-not-found]
import ctypes
import errno
import mmap
import os
import tempfile
from multiprocessing import heap, reduction, synchronize
from multiprocessing.context import assert_spawning
from types import SimpleNamespace
from typing import Any, NoReturn

_Named: Any = _multiprocessing.SemLock
_libc = ctypes.CDLL(None, use_errno=True)


class _Unnamed(_Named):  # type: ignore[misc]
    def __new__(cls, kind: int, value: int, most: int, name: str, only_forks: bool) -> _Unnamed:
        # A process that is spawned can inherit a file, but not memory.
        file = None if only_forks else tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        if file:
            file.write(bytes(mmap.PAGESIZE))
        lock = cls.around(file, kind, most)
        if _libc.sem_init(ctypes.c_void_p(lock.handle), 1, ctypes.c_uint(value)):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return lock

    @classmethod
    def around(cls, file: Any, kind: int, most: int) -> _Unnamed:
        memory = mmap.mmap(file.fileno() if file else -1, mmap.PAGESIZE)
        lock: _Unnamed = cls._rebuild(ctypes.addressof(ctypes.c_char.from_buffer(memory)), kind, most, None)
        lock.memory, lock.file = memory, file
        return lock


class _Missing(_Named):  # type: ignore[misc]
    def __new__(cls, *_: object, **__: object) -> NoReturn:
        _refuse()


def install() -> None:
    """Code that asks directly for a named semaphore or for shared memory is refused, as on Lambda."""
    vars(synchronize)["_multiprocessing"] = SimpleNamespace(SemLock=_Unnamed)
    synchronize.SemLock.__reduce__ = _for_spawning  # type: ignore[method-assign,assignment]
    vars(heap.Arena)["_dir_candidates"].clear()
    vars(_multiprocessing)["SemLock"] = _Missing
    _posixshmem.shm_open = _refuse


def _refuse(*_: object, **__: object) -> NoReturn:
    raise OSError(errno.ENOSYS, "The folder does not exist", "/dev/shm")


def _for_spawning(lock: Any) -> tuple[Any, ...]:
    assert_spawning(lock)
    inner = lock._semlock
    if inner.file is None:
        raise RuntimeError("A lock of the fork context cannot go to a spawned process. Use one context.")
    return _in_spawned, (type(lock), reduction.DupFd(inner.file.fileno()), inner.kind, inner.maxvalue)


def _in_spawned(lock_type: Any, descriptor: Any, kind: int, most: int) -> Any:
    install()
    lock = lock_type.__new__(lock_type)
    lock._semlock = _Unnamed.around(open(descriptor.detach(), "r+b", buffering=0), kind, most)  # noqa: SIM115
    lock._make_methods()
    return lock
