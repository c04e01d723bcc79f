"""Expires the keys of the run's Redis by the virtual clock."""

from thawline.fuzz.errors import InternalError
from thawline.fuzz.redis.resp import Client
from thawline.fuzz.redis.server import BOOKKEEPING

# A time limit that differs from the one noted for its key has just been set. The script notes its
# virtual end, and moves its real end to where no renewal could put it and no stall will reach it.
# It rounds up, since a moment of real time has passed since the limit was set.
_SCRIPT = f"""
local now, time = tonumber(ARGV[1]), redis.call('TIME')
local real_now = time[1] * 1000 + math.floor(time[2] / 1000)
for db in string.gmatch(redis.call('INFO', 'keyspace'), 'db(%d+):keys=%d+,expires=[1-9]') do
    redis.call('SELECT', db)
    for _, key in ipairs(redis.call('KEYS', '*')) do
        local left = redis.call('PTTL', key)
        if left >= 0 then
            local name = db .. ':' .. key
            redis.call('SELECT', {BOOKKEEPING})
            local real_end, virtual_end = unpack(redis.call('HMGET', name, 'real', 'virtual'))
            local is_new = not real_end or math.abs(real_now + left - real_end) > 200
            if is_new then
                local step = left > 1000 and 500 or 10
                virtual_end = now + math.ceil(left / step) * step
                real_end = real_now + (left < 10000 and 30000 or left - 1000)
                redis.call('HSET', name, 'real', real_end, 'virtual', virtual_end)
            end
            redis.call('SELECT', db)
            if tonumber(virtual_end) <= now then
                redis.call('DEL', key)
            elseif is_new then
                redis.call('PEXPIREAT', key, string.format('%.0f', real_end))
            end
        end
    end
end
"""


class Expiry:
    """To be run before each command, and after each that may have set a time limit."""

    def __init__(self, path: str) -> None:
        self._client = Client(path)
        self._script = self._client.ask("SCRIPT", "LOAD", _SCRIPT)

    def run(self, now: float) -> None:
        try:
            self._client.ask("EVALSHA", self._script, 0, int(now * 1000))
        except InternalError:  # The app may have flushed the scripts.
            self._client.ask("EVAL", _SCRIPT, 0, int(now * 1000))

    def lead(self, now: float) -> float:
        """By how many seconds the server's clock is ahead of the virtual one."""
        seconds, microseconds = map(int, self._client.ask("TIME"))
        return float(seconds + microseconds / 1e6 - now)
