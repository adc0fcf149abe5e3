"""Which names each of Airflow's modules has here, and where each comes from.

A module's rows are together, in alphabetical order: in `sdk.py` for `airflow.sdk`, in `providers.py` for
`airflow.providers`, and in `core.py` for the rest. `redirects.py` has 1.10's paths that lead into providers.

A row is an Airflow module without `airflow.`, the module that has the names, and then the names. It may go
on in indented lines.

    utils.task_group stillair TaskGroup     `airflow.utils.task_group.TaskGroup` is `stillair.TaskGroup`.
    Dataset=Asset                           Airflow's `Dataset` is the source's `Asset`.
    DummyOperator&EmptyOperator             The source's `EmptyOperator` is there under both names.
    *                                       All names of the source, an Airflow module of an earlier table.
    utils.task_group[2]                     A file that imports one of these looks written for Airflow 2.
"""

from collections.abc import Iterable, Iterator

# For each name, the module that has it, or "module:name" if it has another name there.
Names = dict[str, str]


def split_rows(rows: str) -> Iterator[list[str]]:
    return (row.split() for row in rows.replace("\n ", " ").strip().splitlines())


def names_in(source: str, names: Iterable[str]) -> Names:
    found = {}
    for word in names:
        name, _, own = word.replace("&", "=").partition("=")
        found[name] = f"{source}:{own}" if own else source
        if "&" in word:
            found[own] = source
    return found
