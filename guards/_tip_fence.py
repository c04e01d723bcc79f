"""A fence that reads by the tip pointer, so that a slow clock hides nothing."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, get_checkpoint_id

from thawline.guards._call import Call, with_configurable
from thawline.guards._database import Source
from thawline.guards._fence import Fence
from thawline.guards._refusals import NotAccepted
from thawline.guards._riders import Rider
from thawline.guards._saver import Put, Saver
from thawline.guards._tips import Tips, newest_first


class TipFence(Fence):
    def __init__(self, connection: Source, **options: Any) -> None:
        super().__init__(connection, **options)
        self._tips = Tips(self._database)

    async def _load(
        self, saver: Saver, config: RunnableConfig, call: Call | None
    ) -> CheckpointTuple | None:
        if get_checkpoint_id(config):
            return await super()._load(saver, config, call)
        # The saver is nearly always right. So it goes first, and one query checks tip and lease.
        saved = await super()._load(saver, config, None)
        tip = await self._tips.read(config, call)
        if tip is None or (saved and saved.checkpoint["id"] == tip.checkpoint_id):
            return saved
        at_tip = with_configurable(config, checkpoint_id=tip.checkpoint_id)
        return await super()._load(saver, at_tip, call) or saved

    async def _get_delta_channel_history(self, saver: Saver, **arguments: Any) -> Any:
        config = arguments["config"]
        tip = await self._tips.read(config)
        if tip is None:
            return await super()._get_delta_channel_history(saver, **arguments)
        if not get_checkpoint_id(config):
            arguments["config"] = with_configurable(config, checkpoint_id=tip.checkpoint_id)
        if not tip.out_of_order:
            return await super()._get_delta_channel_history(saver, **arguments)
        # The Postgres saver looks for ancestors among lower ids; its base class follows links.
        return await self._mode.call(
            BaseCheckpointSaver, "get_delta_channel_history", saver, **arguments
        )

    async def _reordered_list(
        self, saver: Saver, config: RunnableConfig | None, **options: Any
    ) -> list[CheckpointTuple] | None:
        if not config or "checkpoint_ns" not in config["configurable"] or get_checkpoint_id(config):
            return None
        tip = await self._tips.read(config)
        if tip is None or (tip.is_highest and not tip.out_of_order):
            return None
        checkpoints = newest_first(await self._mode.collect(saver, "list", config), tip)
        if before := options.get("before"):
            ids, bound = [each.checkpoint["id"] for each in checkpoints], get_checkpoint_id(before)
            if bound not in ids:  # Of another lineage, so there is only its id to go by.
                return None
            checkpoints = checkpoints[ids.index(bound) + 1 :]
        if wanted := options.get("filter"):
            found = await self._mode.collect(saver, "list", config, filter=wanted)
            matching = {each.checkpoint["id"] for each in found}
            checkpoints = [each for each in checkpoints if each.checkpoint["id"] in matching]
        return checkpoints[: options.get("limit")]

    async def _check_prunable(self, thread_id: str, strategy: str) -> None:
        if strategy == "delete":
            return
        for namespace in await self._tips.namespaces_in_doubt(thread_id):
            config = with_configurable({}, thread_id=thread_id, checkpoint_ns=namespace)
            if (tip := await self._tips.read(config)) and not tip.is_highest:
                raise NotAccepted(
                    f"thread {thread_id!r} was last written by a slow clock, so the saver would "
                    "keep the wrong checkpoint: prune it after its next turn"
                )

    def _along_with_put(self, put: Put) -> Rider | None:
        return self._tips.move(put)
