"""`map_index_template`: what a mapped task's instance is called, in place of its index."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stillair.sdk.execution.context import Context


@contextmanager
def labelled(context: Context) -> Iterator[None]:
    """As in Airflow, it is tried before the task runs and after it fails, and must render after a success."""
    with suppress(Exception):
        _label(context)
    try:
        yield
    except BaseException:
        with suppress(Exception):
            _label(context)
        raise
    try:
        _label(context)
    except Exception as error:
        error.add_note("(in map_index_template)")
        raise


def _label(context: Context) -> None:
    ti = context["ti"]
    if template := context.get("map_index_template"):
        label = str(ti.task.get_template_env().from_string(template).render(context))
        # A file's name may hold bytes that are not UTF-8.
        label = label.encode(errors="backslashreplace").decode()
        if label != ti.rendered_map_index:
            ti.rendered_map_index = label
            ti.services.show_label(label)
