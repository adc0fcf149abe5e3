"""Why a task that has asked for input is still waiting."""

from stillair import limits
from stillair.engine.human_input import InputQuestion, quoted
from stillair.engine.instances import UNMAPPED
from stillair.operations.why.causes import Cause, Code, Command, Subject
from stillair.operations.why.commands import suggest
from stillair.operations.why.inquiry import Inquiry
from stillair.records.jobs import Job
from stillair.store.human_input import exchange_of

OPTIONS_SUGGESTED = 5


def awaits_input(inquiry: Inquiry, subject: Subject, job: Job) -> Cause:
    exchange = exchange_of(inquiry.store.blobs, job)
    assert exchange and subject.run_id and subject.task_id
    question = exchange.question
    users = [each.id for each in question.assigned_users]
    message = (
        f"Task {subject.task_id} has waited since {inquiry.when(exchange.asked_at)} for "
        f"{quoted(users) if users else 'a person'} to answer {limits.shorten(question.subject, 200)!r}."
    )
    if exchange.timeout_at:
        ending = f"takes its default, {quoted(question.defaults)}," if question.defaults else "fails"
        message += f" With no answer, the try {ending} at {inquiry.when(exchange.timeout_at)}."
    names = subject.dag_id, subject.run_id, subject.task_id
    index = UNMAPPED if subject.map_index is None else subject.map_index
    return Cause(
        code=Code.AWAITS_INPUT,
        subject=subject,
        message=message,
        until=exchange.timeout_at,
        details={"options": question.options, "assigned_users": users, "try_number": job.try_number},
        commands=[
            *suggest("inspect", "Read the request", "hitl show", *names, map_index=subject.map_index),
            *how_to_answer(*names, index, question),
        ],
    )


def how_to_answer(
    dag_id: str, run_id: str, task_id: str, map_index: int, question: InputQuestion
) -> list[Command]:
    blank = [name for name, each in question.params.items() if each.default is None]
    also = f", adding --param NAME=VALUE for {quoted(blank)}" if blank else ""
    index = None if map_index == UNMAPPED else map_index
    return [
        command
        for option in question.options[:OPTIONS_SUGGESTED]
        for command in suggest(
            "fix", f"Answer {option!r}{also}", "hitl answer", dag_id, run_id, task_id, option, map_index=index
        )
    ]
