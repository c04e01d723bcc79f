"""Guards with keys of format 1, in which a tool call goes by the index of its `Send`."""

from dataclasses import replace

from thawline.fuzz.worker.guard_adapters.shipped import ClaimGuarding, OnceGuarding
from thawline.guards import Claim, Once
from thawline.guards._keys import key_of


class OldKeys:
    """Nothing checks what a key was first given for."""

    async def _key_of(self, effect):
        marks = {
            namespace: replace(mark, history=replace(mark.history, key_format=1))
            for namespace, mark in (await self._stored_marks(effect)).items()
        }
        return key_of(effect.run.call.thread_id, effect.step, effect.name, effect.number, marks)


class OldClaim(ClaimGuarding):
    guard_class = type("OldClaim", (OldKeys, Claim), {})


class OldOnce(OnceGuarding):
    guard_class = type("OldOnce", (OldKeys, Once), {})
