"""`Claim` with keys of format 1, in which a tool call goes by the index of its `Send`."""

from dataclasses import replace

from thawline.fuzz.worker.guard_adapters.shipped import ClaimGuarding
from thawline.guards import Claim
from thawline.guards._keys import key_of


class OldKeys(Claim):
    """Nothing checks what a key was first given for."""

    async def _key_of(self, effect):
        marks = {
            namespace: replace(mark, history=replace(mark.history, key_format=1))
            for namespace, mark in (await self._stored_marks(effect)).items()
        }
        return key_of(effect.run.call.thread_id, effect.step, effect.name, effect.number, marks)


class OldClaim(ClaimGuarding):
    guard_class = OldKeys
