"""A sensor that asks a function."""

from stillair.sdk.execution.calls import finish
from stillair.sdk.execution.context import Context
from stillair.sdk.operators.python import FunctionOperator
from stillair.sdk.sensors.base import BaseSensorOperator, PokeReturnValue


class PythonSensor(BaseSensorOperator, FunctionOperator):
    def poke(self, context: Context) -> PokeReturnValue:
        result = finish(self.python_callable(*self.op_args, **self.keywords_in(context)), context)
        return result if isinstance(result, PokeReturnValue) else PokeReturnValue(bool(result))
