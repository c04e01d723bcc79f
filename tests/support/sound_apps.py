"""Each sound app, with the guard and the faults under which it must give no finding."""

from pathlib import Path

from thawline.fuzz.config.installed import why_unsupported

APPS = Path(__file__).with_name("apps")

_ALONE = "effect-error,slow,drain,other-thread"
_LOCKED = f"{_ALONE},overlap,retry"
_ALL = f"{_LOCKED},crash,saver-error,lease-expiry,clock-skew,partition"

_WORLDS = {
    ("none", _ALONE): (
        *("robust.catches", "robust.asks_for_help", "robust.times_out", "robust.beats"),
        *("robust.sees_the_other_thread", "robust.fills_a_cache", "robust.last_writer_wins"),
    ),
    ("advisory-lock", _LOCKED): (
        *("robust.has_error_handler", "robust.tries_each_source", "robust.waits_for_a_pool"),
        *("robust.reads_with_a_timeout", "robust.hands_off", "sound.volatile", "sound.revising"),
    ),
    ("once", _ALL): ("robust.retries", "robust.keeps_notes", "sound.nested", "sound.functional"),
    ("once", f"{_ALL},cancel"): ("robust.has_node_timeout", "robust.cleans_up", "sound.fan_out"),
    # Their lock, and their order of reading, hold only within one call.
    ("advisory-lock", "overlap,retry,slow,drain"): (
        "robust.appends_under_a_lock",
        "robust.peeks_at_a_sibling",
    ),
    ("once", "cancel,slow,other-thread"): ("robust.shields",),
}


def _options(name, guard, faults):
    file, graph = name.split(".")
    path = APPS / f"{file}.py"
    return {
        "target": f"{path}:{graph}",
        "inputs": [{"topic": "tea"}, {"topic": "cake"}],
        "answers": ["yes", "no"],
        "effects": [f"{path}:act", f"{path}:aact"],
        # Few of them have both effects, or a question.
        "skip": ["act", "aact", "yes", "no"],
        "guard": guard,
        "faults": ",".join(one for one in faults.split(",") if not why_unsupported(one)),
    }


SOUND = {
    name.partition(".")[2]: _options(name, *world)
    for world, names in _WORLDS.items()
    for name in names
}
"""The arguments of `thawline.check` for each."""
