"""What task code can do about its own request for input. It can ask and read, but never answer."""

from dataclasses import replace
from datetime import datetime

from stillair import limits
from stillair.engine.human_input import Exchange, InputQuestion
from stillair.errors import LimitError
from stillair.records.jobs import Job
from stillair.store import human_input
from stillair.store.stack import Store


class StackInputServices:
    _store: Store
    _job: Job

    def ask_for_input(self, question: InputQuestion) -> None:
        store = self._store
        if (size := len(question.to_json().encode())) > limits.INPUT_REQUEST_BYTES:
            raise LimitError(
                f"The request for input is {size:,} bytes; the limit is {limits.INPUT_REQUEST_BYTES:,}. "
                "Put the rest in S3, and link to it from the body."
            )
        job = self._own_job()
        # Sent twice, a plain update would erase an answer or a timeout that was written in between.
        store.db.transact(human_input.ask_if_running(store.blobs, job, question, store.runtime.now()))

    def set_input_timeout(self, at: datetime) -> None:
        self._store.db.commit(human_input.set_timeout_if_running(self._own_job(), at))

    def input_exchange(self) -> Exchange | None:
        return self._store.db.until_won(self._settled_exchange)

    def _settled_exchange(self) -> Exchange | None:
        """A timeout is stored as an answer is, so only one of the two can count."""
        store, job = self._store, self._own_job()
        exchange = human_input.exchange_of(store.blobs, job)
        if exchange is None or exchange.try_number != job.try_number:
            return None
        if not exchange.answer and exchange.timeout_at and exchange.timeout_at <= store.runtime.now():
            exchange.answer = exchange.question.answer_at_timeout(exchange.timeout_at)
            store.db.commit(human_input.answer_if_first(store.blobs, job, exchange.answer))
        return exchange

    def _own_job(self) -> Job:
        """As it is stored now, but in this worker's attempt, so that a late worker can write nothing."""
        stored = human_input.read_job(self._store, self._job.key)
        return replace(self._job, stored_request=stored.stored_request, stored_answer=stored.stored_answer)
