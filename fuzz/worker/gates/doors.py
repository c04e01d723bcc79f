"""Puts gates in every way to a server, for graphs and savers alike."""

from functools import partial

from wrapt import register_post_import_hook

from thawline.fuzz.worker.determinism.clock import WallClock
from thawline.fuzz.worker.gates import psycopg, psycopg2, sqlite
from thawline.fuzz.worker.gates.connections import Link
from thawline.fuzz.worker.gates.sockets import patching


def install(link: Link, clock: WallClock) -> None:
    psycopg.install(link)
    patching.install(link, clock)
    sqlite.install()
    register_post_import_hook(partial(psycopg2.install, link), "psycopg2")
    register_post_import_hook(sqlite.install_for_aiosqlite, "aiosqlite.core")
