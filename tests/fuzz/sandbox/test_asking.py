"""The driver's line to the sandbox's supervisor."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from thawline.fuzz.sandbox.sandbox import Sandbox

ECHO = "import sys\nfor line in sys.stdin: print(line, end='', flush=True)"


def test_threads_that_ask_at_once_each_get_their_own_reply():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ECHO], start_new_session=True, **pipes) as echo:
        sandbox, questions = Sandbox(echo), [{"result": number} for number in range(2000)]
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(lambda one: sandbox.ask(one, 10), questions)) == questions
