import pytest

from thawline.fuzz.redis.server import find_redis

needs_redis = pytest.mark.skipif(find_redis() is None, reason="redis-server is not installed")
REDIS = {"env": {"REDIS_URL": "{redis}"}}
