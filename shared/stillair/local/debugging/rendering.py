"""What `stillair tasks render` does in place of a try."""

from typing import TYPE_CHECKING

from stillair.documents import JsonObject
from stillair.engine.tries import TaskServices, TryOutcome, TryRequest
from stillair.secrets.masking import Masker

if TYPE_CHECKING:
    from stillair.sdk.authoring.dag import DAG


class Rendering:
    # This is None unless the fields were rendered.
    fields: JsonObject | None = None

    def __call__(self, dag: "DAG", request: TryRequest, services: TaskServices, masker: Masker) -> TryOutcome:
        # The SDK is imported late, so that it loads while the stack's own processes start.
        from stillair.sdk.execution.running import render_task
        from stillair.sdk.execution.tracebacks import one_line, print_trimmed

        try:
            fields = render_task(dag, request, services)
        except Exception as error:
            print_trimmed(error)
            return TryOutcome(result="failed", error=one_line(error))
        self.fields = {name: masker.mask_json(value) for name, value in fields.items()}
        return TryOutcome(result="success")
