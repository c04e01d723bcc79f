"""The guards that `thawline.guards` exports."""

from collections.abc import Awaitable, Callable
from typing import Any

from thawline.fuzz.worker.guard_adapters.adapter import Adapter
from thawline.fuzz.worker.guard_adapters.base import Request
from thawline.guards import AdvisoryLock, Claim, Fence, Once


class AdvisoryLockGuarding(Adapter[AdvisoryLock]):
    guard_class = AdvisoryLock


class FenceGuarding(Adapter[Fence]):
    guard_class = Fence


class ClaimGuarding(Adapter[Claim]):
    """Runs each effect through `Claim`. A tool that acts before `interrupt()` is a finding."""

    guard_class = Claim

    def input_of(self, request: Request) -> Any:
        return request.graph_input()

    def effect(self, name: str, arguments: Any, perform: Callable[[str | None], Any]) -> Any:
        return self.guard.run(name, lambda: perform(None), asks_first=True)

    async def aeffect(
        self, name: str, arguments: Any, perform: Callable[[str | None], Awaitable[Any]]
    ) -> Any:
        return await self.guard.arun(name, lambda: perform(None), asks_first=True)


class OnceGuarding(Adapter[Once]):
    """Runs each call through `Once`, and gives each effect its key."""

    guard_class = Once

    def effect(self, name: str, arguments: Any, perform: Callable[[str | None], Any]) -> Any:
        return perform(self.guard.key(name))

    async def aeffect(
        self, name: str, arguments: Any, perform: Callable[[str | None], Awaitable[Any]]
    ) -> Any:
        return await perform(await self.guard.akey(name))
