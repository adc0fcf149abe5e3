"""Everything that depends on moto's internals, and so on its pinned version.

moto has no lock, copies whole tables for a transaction, sorts a whole table for a query and walks a
whole queue for a message. `Account` puts corrected backends in place of its own.
"""

from stillair.local.corrections.account import LOCK, Account
from stillair.local.corrections.logs import Logbook
from stillair.local.corrections.sqs import QueueContext, TimedQueue

__all__ = ["LOCK", "Account", "Logbook", "QueueContext", "TimedQueue"]
