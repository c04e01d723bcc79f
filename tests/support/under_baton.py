"""Prints what each scenario logs under the baton. A script, as the baton patches the process."""

import asyncio
import json
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from thawline.fuzz.worker.determinism import event_loop as loops
from thawline.fuzz.worker.determinism import threads
from thawline.fuzz.worker.determinism.baton import BATON

HOUR = 3600


def together(*jobs):
    started = [threading.Thread(target=job) for job in jobs]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def no_preemption(log):
    def spin(name):
        log(f"{name} begins")
        sum(number for number in range(500_000))  # Long enough for the interpreter to switch.
        log(f"{name} ends")

    together(lambda: spin("a"), lambda: spin("b"))


def lock_queue(log):
    lock = threading.Lock()

    def take(name, after):
        time.sleep(after)
        with lock:
            time.sleep(10)
            log(name)

    together(lambda: take("late", 2), lambda: take("first", 0), lambda: take("early", 1))


def timeouts(log):
    began, lock = time.monotonic(), threading.Lock()
    lock.acquire()
    log(lock.acquire(timeout=HOUR))
    log(threading.Event().wait(HOUR))
    try:
        queue.Queue().get(timeout=HOUR)
    except queue.Empty:
        log((time.monotonic() - began) / HOUR)


def executor(log):
    def nap(hours):
        time.sleep(hours * HOUR)
        log(hours)

    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(nap, hours) for hours in (5, 3, 1)]
        failing = pool.submit(lambda: 1 / 0)
    log([future.done() for future in futures])
    log(type(failing.exception()).__name__)


def event_loop(log):
    async def nap(hours):
        await asyncio.sleep(hours * HOUR)
        log(hours)

    async def main():
        await asyncio.gather(
            nap(3), asyncio.to_thread(lambda: (time.sleep(2 * HOUR), log(2))), nap(1)
        )
        try:
            await asyncio.wait_for(nap(9), HOUR)
        except TimeoutError:
            log("timed out")

    asyncio.run(main())


def deadlock(log):
    lock = threading.Lock()
    with lock:
        log("holds")
        with lock:
            log("holds twice")


def fire_next_timer():
    timers = [timer for timer in BATON.timers if not timer.is_cancelled()]
    if not timers:
        return False
    timer = min(timers, key=lambda timer: timer.deadline)
    BATON.timers.remove(timer)
    BATON.monotonic = max(BATON.monotonic, timer.deadline)
    timer.fire()
    return True


def logged(scenario):
    lines = []
    BATON.spawn(lambda: scenario(lines.append))
    BATON.run(fire_next_timer)
    return lines


if __name__ == "__main__":
    threads.install()
    loops.install()
    scenarios = (no_preemption, lock_queue, timeouts, executor, event_loop, deadlock)
    print(json.dumps({scenario.__name__: logged(scenario) for scenario in scenarios}))
