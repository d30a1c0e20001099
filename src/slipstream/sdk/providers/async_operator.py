"""The base of operators whose work is a coroutine."""

from typing import Any

from slipstream.sdk.baseoperator import BaseOperator


class BaseAsyncOperator(BaseOperator):
    @property
    def is_async(self) -> bool:
        return True

    async def aexecute(self, context: Any) -> Any:
        raise NotImplementedError(f"{self.task_type} does not define aexecute.")

    def execute(self, context: Any) -> Any:
        import asyncio

        return asyncio.run(self.aexecute(context))
