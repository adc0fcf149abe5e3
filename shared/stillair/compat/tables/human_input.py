"""The import paths of human in the loop."""

from stillair.compat.tables.names import Names, ours

_ERRORS = ours("sdk.human_input.requests", "HITLRejectException HITLTimeoutError HITLTriggerEventError")
_TRIGGER = ours("sdk.human_input.waiting", "HITLTrigger") | ours(
    "sdk.human_input.requests", "HITLTriggerEventFailurePayload HITLTriggerEventSuccessPayload"
)
_RESPONSE = ours("sdk.human_input.from_code", "InputResponse")
_OPERATORS = ours("sdk.human_input.from_code", "request_input") | ours(
    "sdk.human_input.operators", "ApprovalOperator HITLBranchOperator HITLEntryOperator HITLOperator"
)

MODULES: dict[str, Names] = {
    "airflow.providers.standard.exceptions": _ERRORS,
    "airflow.providers.standard.operators.hitl": _OPERATORS | _ERRORS | _TRIGGER | _RESPONSE,
    "airflow.providers.standard.triggers.hitl": _TRIGGER,
    "airflow.providers.standard.utils.hitl": _RESPONSE
    | ours("sdk.human_input.from_code", "AnswerLog answer_log_var"),
    "airflow.sdk.exceptions": ours("sdk.human_input.requests", "TaskAwaitingInput"),
    "airflow.sdk.execution_time.hitl": ours(
        "sdk.human_input.requests",
        "HITLUser get_hitl_detail_content_detail update_hitl_detail_response upsert_hitl_detail",
    ),
}
