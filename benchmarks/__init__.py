"""`make bench`. `docs/internals/performance.md` has the method and the current figures."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORKLOADS = ROOT / "benchmarks" / "workloads"
ONE_TASK = ROOT / "benchmarks" / "one_task"
SCRATCH = ROOT / ".bench"
WORKERS = 8
