"""`Once` without one of its parts. Give each as `--guard tests/guards/weakened.py:NAME`."""

from thawline.fuzz.worker.guard_adapters.shipped import OnceGuarding
from thawline.guards import Fence, Once
from thawline.guards._answers import Answers
from thawline.guards._leases import HOLDS, Leases
from thawline.guards._riders import carrying, values_of
from thawline.guards._tips import Tips


def guarding(weakened):
    return type(weakened.__name__, (OnceGuarding,), {"guard_class": weakened})


def with_part(attribute, make):
    class Weakened(Once):
        def __init__(self, connection):
            super().__init__(connection)
            setattr(self, attribute, make(self._database))

    return guarding(Weakened)


async def do_nothing(*arguments):
    pass


class NoKey(OnceGuarding):
    """As if the receiver ignored it."""

    def effect(self, name, arguments, perform):
        return super().effect(name, arguments, lambda key: perform(None))

    async def aeffect(self, name, arguments, perform):
        return await super().aeffect(name, arguments, lambda key: perform(None))


async def checked_by(statement, session, thread_id, token, rider):
    values = {"thread_id": thread_id, "token": token, **values_of(rider)}
    return bool(await session.query(carrying(statement, rider), **values))


class Unchecked(Leases):
    async def _check(self, session, thread_id, token, rider):
        return await checked_by("SELECT true", session, thread_id, token, rider)


class CheckedWithoutLock(Leases):
    async def _check(self, session, thread_id, token, rider):
        return await checked_by(HOLDS, session, thread_id, token, rider)


class Unstored(Answers):
    store = do_nothing


class NeverDelivered(Answers):
    def mark_delivered(self, ids):
        return None


class Unmoved(Tips):
    def move(self, put):
        return None


NoTokenCheck = with_part("_leases", lambda database: Unchecked(database, 300))
NoRowLock = with_part("_leases", lambda database: CheckedWithoutLock(database, 300))
NoStoredAnswer = with_part("_answers", Unstored)
NoDeliveryMark = with_part("_answers", NeverDelivered)
NoTipPointer = with_part("_tips", Unmoved)


@guarding
class NoStaleCheck(Once):
    _refuse_if_stale = do_nothing


@guarding
class NoFinishFirst(Once):
    """Another answer takes the place of a dead call's."""

    async def _finish_first(self, call, resume, knows_caller):
        await self._answers.forget(call)


@guarding
class NoStopAfterFailure(Once):
    _note_failure = staticmethod(lambda call, error: None)


@guarding
class NoWaitForCheckpoint(Once):
    _holds_tasks_back = False
    _await_stored = do_nothing


@guarding
class NoWaitForTasks(Once):
    async def _await_stored(self, effect, checkpoint_ids):
        progress = effect.run.progress
        await progress.until(lambda: checkpoint_ids <= progress.stored_ids)


@guarding
class NoWalkByLinks(Once):
    """Leaves it to the saver to find a checkpoint's ancestors, which it does by their ids."""

    _get_delta_channel_history = Fence._get_delta_channel_history
