"""`InMemorySaver` for calls that are spread over workers, as if they were in one process."""

import hashlib
from collections import Counter
from functools import wraps
from pathlib import Path
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver

from thawline.fuzz.worker.opaque import pack, unpack

_WRITES = ("put", "put_writes", "delete_thread")
_READS = ("get_tuple", "list", "get_delta_channel_history")
# The rest of a config is the runtime's own, and cannot be serialised.
_PLAIN = (str, int, float, bool, type(None))


class JournalledSaver(InMemorySaver):
    """Each write goes into a file for its thread, and each call first replays what it missed."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._replayed: Counter[Path] = Counter()

    def call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        subject = args[0] if args else kwargs.get("config", kwargs.get("thread_id"))
        thread = subject["configurable"]["thread_id"] if isinstance(subject, dict) else subject
        path = self._folder / hashlib.sha256(str(thread).encode()).hexdigest()
        with path.open("a+b") as journal:
            journal.seek(self._replayed[path])
            for line in journal:
                missed, earlier, named = unpack(line.decode(), self.serde)
                getattr(InMemorySaver, missed)(self, *earlier, **named)
            result = getattr(InMemorySaver, method)(self, *args, **kwargs)
            if method in _WRITES:
                if args:
                    args = (_plain(subject), *args[1:])
                elif "config" in kwargs:
                    kwargs["config"] = _plain(subject)
                journal.write(f"{pack((method, args, kwargs), self.serde)}\n".encode())
            self._replayed[path] = journal.tell()
        return result


def _plain(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {
        part: {key: value for key, value in config.get(part, {}).items() if type(value) in _PLAIN}
        for part in ("configurable", "metadata")
    }


def _journalled(method: str) -> Any:
    # LangGraph passes a task's path only if the signature of `put_writes` names it.
    @wraps(getattr(InMemorySaver, method))
    def journalled(saver: JournalledSaver, *args: Any, **kwargs: Any) -> Any:
        return saver.call(method, *args, **kwargs)

    return journalled


for _method in (*_WRITES, *_READS):
    if hasattr(InMemorySaver, _method):  # An old one has no delta channels.
        setattr(JournalledSaver, _method, _journalled(_method))
