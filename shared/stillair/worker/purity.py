"""Watching a DAG file load, and stopping it at the first thing that might differ in another try.

Python code learns of the world only through C. So every C function that is not known to be harmless is
forbidden, and so is every audit event. What is left reads the process's own memory, which is the same
at the start of each of a host's tries, or files that do not change.
"""

import _imp
import _random
import gc
import operator
import os
import sys
import sysconfig
import threading
import time
import zoneinfo
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader
from pathlib import Path
from traceback import walk_stack
from types import BuiltinFunctionType, ClassMethodDescriptorType, MethodDescriptorType, ModuleType
from typing import Any, NoReturn

import pydantic

import stillair
from stillair.worker.tripwires import Tripwires

# The lists below were made for these. Another Python may reach the world in ways that they let through.
_KNOWN_PYTHONS = ("cpython-311", "cpython-312", "cpython-313")
# These C modules only compute, or keep state that a fork copies, or raise an audit event when they do more.
_HARMLESS_MODULES = frozenset(
    """
    _abc _ast _bisect _blake2 _bz2 _codecs _codecs_cn _codecs_hk _codecs_iso2022 _codecs_jp _codecs_kr
    _codecs_tw _collections _contextvars _csv _decimal _elementtree _functools _hashlib _heapq _imp _io _json
    _locale _lzma _md5 _multibytecodec _opcode _operator _pickle _sha1 _sha2 _sha256 _sha3 _sha512 _sre _stat
    _statistics _string _struct _sysconfig _tokenize _typing _warnings _weakref _zoneinfo array binascii
    builtins cmath errno itertools marshal math pyexpat sys unicodedata zlib
    """.split()  # noqa: SIM905
)
# Of each other module, these functions and classes are harmless too.
_HARMLESS_NAMES = {
    "_datetime": "date datetime time timedelta timezone tzinfo",
    "_sqlite3": "register_adapter register_converter",
    "_thread": "LockType RLock _local allocate allocate_lock get_ident lock",
    "gc": "collect",
    "posix": "DirEntry _path_normpath _path_splitroot_ex cpu_count fspath getcwd getegid geteuid getgid "
    "getuid listdir putenv scandir strerror uname unsetenv",
    "pwd": "getpwuid",
    "time": "get_clock_info mktime strptime tzset",
    "_socket": "htonl htons inet_aton inet_ntoa inet_ntop inet_pton ntohl ntohs",
}
_CLOCK_METHODS = ("now", "today", "utcnow")
# A library's compiled code cannot be watched. That of these reads nothing but its arguments.
_HARMLESS_LIBRARIES = frozenset(
    """
    chardet charset_normalizer frozenlist markupsafe multidict pendulum propcache pydantic_core rpds yaml yarl
    """.split()  # noqa: SIM905
)
# With these pydantic's compiled code would read the clock.
_CLOCK_TYPES = (pydantic.FutureDate, pydantic.FutureDatetime, pydantic.PastDate, pydantic.PastDatetime)
_HARMLESS_EVENTS = frozenset(
    """
    array.__new__ builtins.id code.__new__ compile exec function.__new__ glob.glob glob.glob/2 marshal.dumps
    marshal.load marshal.loads object.__delattr__ object.__getattr__ object.__setattr__ os.putenv os.unsetenv
    os.walk pathlib.Path.glob pathlib.Path.rglob pathlib.Path.walk pickle.find_class sys._getframe
    sys._getframemodulename
    """.split()  # noqa: SIM905
)
_IMPORTERS = ("importlib._bootstrap_external", "zipimport")
_RESOLVERS = ("realpath", "_joinrealpath")
_FIXED_SETTINGS = ("SC_CLK_TCK", "SC_IOV_MAX", "SC_PAGESIZE", "SC_PAGE_SIZE", "SC_SEM_NSEMS_MAX")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Lambda has only the first, and macOS only the second.
_DESCRIPTORS = "/proc/self/fd" if sys.platform == "linux" else "/dev/fd"
# Each try checks these again, so there must be few.
MOST_STAMPS = 100

# By path, what `stamp_of` gave.
Stamps = dict[str, int | None]


def preload() -> None:
    """Do once, in the host, what each watch would."""
    _installed_folders()
    _modules_in_c(len(sys.modules))


def stamp_of(path: str) -> int | None:
    """This changes when an entry of the folder comes or goes, or the folder itself does."""
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


class Watch:
    """`refuse` is given the reason and must end the process, so that the file can catch nothing."""

    def __init__(self, bundle: Path, try_folder: Path, refuse: Callable[[str], NoReturn]) -> None:
        self._bundle = os.path.join(os.path.realpath(bundle), "")
        self._try_folder = os.path.join(try_folder, "")
        self._fixed = self._bundle, *_installed_folders()
        self._refuse = refuse
        self._wires = Tripwires()
        self._is_on = False
        self._in_c = _modules_in_c(len(sys.modules))
        self._hidden: set[str] = set()
        # The load stands while these are as they were: folders searched for modules, and missing files.
        self.stamps: Stamps = {}

    @contextmanager
    def kept(self) -> Iterator[None]:
        # The flags tell of a build with no GIL, or for debugging.
        if (python := f"{sys.implementation.cache_tag}{sys.abiflags}") not in _KNOWN_PYTHONS:
            self._refuse(f"It is loaded by {python}, which cannot be watched.")
        descriptors, generators = os.listdir(_DESCRIPTORS), sys.getrefcount(_random.Random)
        threads = _threads()
        with ExitStack() as undo:
            self._prepare_imports(undo)
            for kind in _CLOCK_TYPES:
                reads_clock = partial(self.refuse, f"uses pydantic's {kind.__name__}")
                replace_in_block(undo, kind, "__get_pydantic_core_schema__", reads_clock)
            _add_audit_hook(undo, self._hear)
            undo.callback(self._wires.remove)
            self._set_wires()
            self._is_on = True
            try:
                yield
                # Finalizers are the file's code too.
                gc.collect()
            finally:
                self._is_on = False
        if os.listdir(_DESCRIPTORS) != descriptors:
            self._refuse("It leaves a file open.")
        # Each generator holds a reference to its class, and is seeded as it is made.
        if sys.getrefcount(_random.Random) > generators:
            self._refuse("It keeps a random generator.")
        # A fork marks each thread as ended, even one that has yet to start.
        if _threads() - threads:
            self._refuse("It keeps a thread.")

    def refuse(self, deed: str, *_: object) -> NoReturn:
        where = ""
        try:
            self._is_on = False
            self._wires.remove()
            places = [(frame.f_code.co_filename, line) for frame, line in walk_stack(sys._getframe())]
            own = [(file, line) for file, line in places if file.startswith(self._bundle)]
            where = f" ({own[0][0].removeprefix(self._bundle)}, line {own[0][1]})" if own else ""
        finally:
            self._refuse(f"It {deed}{where}.")

    def _prepare_imports(self, undo: ExitStack) -> None:
        # Writing a compiled file is left to the tries that load afresh.
        replace_in_block(undo, SourceFileLoader, "set_data", lambda *_, **__: None)
        # The worker's own libraries may have loaded compiled code. To import that is to be refused.
        compiled = {name.partition(".")[0] for name in self._in_c}
        compiled.difference_update(sys.builtin_module_names)
        self._hidden = {name for name in compiled - sys.stdlib_module_names if not _is_harmless(name)}
        # `_brotli` is the compiled part of `brotli`.
        self._hidden |= {name.strip("_").removesuffix("_backend") for name in self._hidden}
        packages = tuple(f"{name}." for name in self._hidden)
        names = [name for name in sys.modules if name in self._hidden or name.startswith(packages)]
        undo.callback(sys.modules.update, {name: sys.modules.pop(name) for name in names})

    def _set_wires(self) -> None:
        for function in (os.stat, os.lstat, os.access, os.readlink):
            self._wires.guard(function, self._look_at)
        for name, count in {"strftime": 2, "asctime": 1, "ctime": 1, "gmtime": 1, "localtime": 1}.items():
            self._wires.guard(getattr(time, name), partial(self._convert_time, name, count))
        self._wires.guard(os.sysconf, self._read_setting)
        for loader in (_imp.exec_builtin, _imp.exec_dynamic):
            self._wires.guard(loader, self._load_module)
        for name in self._in_c:
            if name in sys.modules:
                self._forbid_in(name, sys.modules[name])
        self._wires.notice_hashing(self._check_hashed)

    def _forbid_in(self, name: str, module: ModuleType) -> None:
        if name not in _HARMLESS_MODULES and not _is_harmless(name.partition(".")[0]):
            for label, function in _unknown_functions(name, module):
                self._wires.forbid(function, partial(self.refuse, f"calls {label}"))

    @contextmanager
    def _paused(self) -> Iterator[None]:
        was_on, self._is_on = self._is_on, False
        try:
            yield
        finally:
            self._is_on = was_on

    def _load_module(self, real: Callable[[ModuleType], int], module: ModuleType) -> int:
        status = real(module)
        with self._paused():
            self._forbid_in(module.__spec__.name if module.__spec__ else module.__name__, module)
        return status

    def _check_hashed(self, function: BuiltinFunctionType) -> None:
        """A set or a dict would not find the function, now or in a try."""
        with self._paused():
            if self._wires.is_diverted(function):
                self.refuse(f"uses the function {function.__name__} as a key")

    def _convert_time(self, name: str, count: int, real: Callable[..., Any], *args: Any) -> Any:
        if len(args) < count or args[-1] is None:
            self.refuse(f"calls time.{name} for the present time")
        return real(*args)

    def _read_setting(self, real: Callable[[object], int], name: object) -> int:
        if name not in _FIXED_SETTINGS:
            self.refuse(f"calls os.sysconf for {name}")
        return real(name)

    def _look_at(self, real: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_on:
            # The frames between are the detour's.
            frame = sys._getframe(2)
            caller = frame.f_globals.get("__name__", "")
            # Resolving a path looks at each folder above it, only to see whether that is a link.
            if not (
                frame.f_code.co_name in _RESOLVERS and caller == "posixpath" and self._is_above_fixed(path)
            ):
                self._check(path, is_search=caller in _IMPORTERS or path in sys.path)
        return real(path, *args, **kwargs)

    def _hear(self, event: str, details: tuple[Any, ...]) -> None:
        if not self._is_on or event in _HARMLESS_EVENTS:
            return
        if event == "import":
            library, file = details[0].partition(".")[0], details[1]
            if library in self._hidden or (file and not self._is_known(library, file)):
                self.refuse(f"imports {details[0]}, whose compiled code cannot be watched")
        elif event == "open" and details[2] & _WRITING:
            self.refuse(f"writes to {details[0]}")
        elif event in ("open", "os.listdir", "os.scandir"):
            self._check(details[0] or ".", is_search=event == "os.listdir" and details[0] in sys.path)
        else:
            self.refuse(f"uses {event}")

    def _is_known(self, library: str, file: str) -> bool:
        is_listed = library in sys.stdlib_module_names or _is_harmless(library)
        return is_listed and not file.startswith(self._bundle)

    def _is_above_fixed(self, path: Any) -> bool:
        return isinstance(path, str) and any(each.startswith(f"{path}/") for each in self._fixed)

    def _check(self, path: Any, is_search: bool) -> None:
        """`is_search` says that modules are being looked for there."""
        if isinstance(path, int):
            self.refuse("uses a file descriptor")
        whole = os.path.abspath(given := os.fsdecode(path))
        with self._paused():
            is_fixed = self._is_fixed(given, whole)
            # A try's folder starts empty, so no module is ever found in it.
            if (is_fixed and whole not in sys.path) or (is_search and whole.startswith(self._try_folder)):
                return
            # After a link, ".." does not lead where the path's text says.
            is_plain = ".." not in given or os.path.realpath(given) == os.path.realpath(whole)
            stamp = stamp_of(whole)
            stamp_tells = is_plain and (not os.path.lexists(whole) or (is_search and os.path.isdir(whole)))
            if not (is_fixed or stamp_tells):
                shown = whole if is_plain else given
                self.refuse(f"reads {shown}, which is neither in the DAG folder nor in a library")
        if not whole.startswith(self._bundle):
            self.stamps.setdefault(whole, stamp)
        if len(self.stamps) > MOST_STAMPS:
            self.refuse(f"looks for over {MOST_STAMPS} files outside the DAG folder")

    def _is_fixed(self, path: str, whole: str) -> bool:
        # Resolving is slow, and a library's own links are part of it.
        real = whole if whole == path else os.path.realpath(path)
        return f"{real}/".startswith(self._fixed)


@cache
def _installed_folders() -> tuple[str, ...]:
    """Other folders on `sys.path` hold code that is being worked on."""
    libraries = [place for place in sys.path if os.path.isabs(place) and any(Path(place).glob("*.dist-info"))]
    ours = os.path.dirname(stillair.__file__)
    places = [*libraries, ours, sysconfig.get_path("stdlib"), *zoneinfo.TZPATH]
    return tuple({os.path.join(form(place), "") for place in places for form in (str, os.path.realpath)})


def _threads() -> set[threading.Thread]:
    """Unlike `threading.enumerate`, this has those that were never started."""
    return set(vars(threading)["_dangling"])


def _is_harmless(library: str) -> bool:
    # mypyc's code is translated from Python, and so reaches the world through the same C functions.
    return library in _HARMLESS_LIBRARIES or library.endswith("__mypyc")


@cache
def _modules_in_c(_count_of_modules: int) -> list[str]:
    """The count is only the cache's key."""
    suffixes, built_in = tuple(EXTENSION_SUFFIXES), set(sys.builtin_module_names)
    # A lazy module is of another class, and would load if it were looked at.
    return [
        name
        for name, module in sys.modules.items()
        if name in built_in
        or (type(module) is ModuleType and str(vars(module).get("__file__")).endswith(suffixes))
    ]


def _unknown_functions(name: str, module: ModuleType) -> Iterator[tuple[str, Any]]:
    harmless = _HARMLESS_NAMES.get(name, "").split()
    shown = "os" if name == "posix" else name.lstrip("_")
    for key, value in vars(module).items():
        if isinstance(value, BuiltinFunctionType) and key not in harmless:
            yield f"{shown}.{key}", value
        # Errors and named tuples share their methods with those of other modules.
        elif isinstance(value, type) and not issubclass(value, BaseException | tuple):
            for member, method in vars(value).items():
                is_in_c = isinstance(method, MethodDescriptorType | ClassMethodDescriptorType)
                if (
                    is_in_c
                    and member != "__class_getitem__"
                    and (key not in harmless or member in _CLOCK_METHODS)
                ):
                    yield f"{key}.{member}", method


def _add_audit_hook(undo: ExitStack, hear: Callable[[str, tuple[Any, ...]], None]) -> None:
    """A hook cannot be removed, and each `id()` in a try calls it. So it becomes a call that costs little."""
    hook: Any = partial(hear)
    sys.addaudithook(hook)
    undo.callback(hook.__setstate__, (operator.is_, (), None, None))


def replace_in_block(undo: ExitStack, owner: object, name: str, value: object) -> None:
    undo.callback(setattr, owner, name, vars(owner)[name])
    setattr(owner, name, value)
