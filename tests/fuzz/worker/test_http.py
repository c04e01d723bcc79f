"""Outgoing requests are effects, and none leaves the process unless it is allowed."""

import http.server
import threading

import pytest

from support.small_apps import subjects
from thawline import UsageError
from thawline.fuzz.config.parsing import parse_http_reply

URL = "https://pay.example/charges"
NAME = "POST pay.example/charges"
TOP = "import aiohttp, httpx, requests"
CLIENTS = {
    "httpx": f"reply = httpx.post('{URL}', json=body, headers=headers).json()",
    "requests": f"reply = requests.post('{URL}', json=body, headers=headers).json()",
    "async httpx": "client = httpx.AsyncClient()\n"
    f"reply = (await client.post('{URL}', json=body, headers=headers)).json()",
    "aiohttp": "async with aiohttp.ClientSession() as s:\n"
    f"    reply = await (await s.post('{URL}', json=body, headers=headers)).json()",
}
KEYS = {
    "none": "None",
    "stable": "config['configurable']['thread_id']",
    "fresh": "os.urandom(8).hex()",
}
REPLY = [f'{NAME}={{"id": "c1"}}']
ONCE = {"contract": "at-most-once", "max_findings": 1}


def charging(client, key="none"):
    headers = "{}" if key == "none" else f"{{'Idempotency-Key': {KEYS[key]}}}"
    return f"body, headers = {{'cents': 5}}, {headers}\n{CLIENTS[client]}\nreply['id']"


@pytest.mark.parametrize("client", CLIENTS)
def test_a_request_is_an_effect_unless_its_key_repeats(project, client):
    report = project.fuzz(charging(client), TOP, http=REPLY, **ONCE)
    assert subjects(report) == {NAME} and '"cents": 5' in report.findings[0].story
    project.fuzz(charging(client, "stable"), TOP, http=REPLY, **ONCE).assert_passed()


def test_a_new_key_for_each_attempt_is_no_fix(project):
    assert subjects(project.fuzz(charging("httpx", "fresh"), TOP, http=REPLY, **ONCE)) == {NAME}


def test_an_app_that_needs_a_reply_is_told_the_flag(project):
    with pytest.raises(UsageError, match=f"KeyError.*--http '{NAME}="):
        project.fuzz(charging("httpx"), TOP)


@pytest.mark.parametrize(
    ("request_", "options"),
    [
        (f"httpx.get('{URL}')", {}),
        (f"httpx.post('{URL}')", {"read_only": ["POST pay.example/*"]}),
        ("httpx.post('https://llm.example/v1/embeddings')", {}),
        (
            "mock = httpx.MockTransport(lambda _: httpx.Response(200))\n"
            f"httpx.Client(transport=mock).post('{URL}')",
            {},
        ),
    ],
)
def test_what_only_reads_is_no_effect(project, request_, options):
    report = project.fuzz(request_, TOP, contract="at-most-once", **options)
    assert report.verdict == "inconclusive" and "none ran" in report.reason


@pytest.mark.parametrize("in_tool", [False, True])
@pytest.mark.parametrize(("key", "verdict"), [("none", "fail"), ("stable", "pass")])
def test_a_retry_after_a_lost_reply_needs_a_key(project, key, verdict, in_tool):
    headers = "{}" if key == "none" else "{'Idempotency-Key': 'order-1'}"
    top = f"""
        import httpx
        {"@tool" * in_tool}
        def pay(cents: int):
            "Pay."
            for _ in range(2):
                try:
                    return httpx.post('{URL}', headers={headers}).status_code
                except httpx.TransportError:
                    pass
        """
    body = "pay.invoke({'cents': 5})" if in_tool else "pay(5)"
    report = project.fuzz(body, top, faults="effect-error", runs=20, **ONCE)
    assert report.verdict == verdict
    assert all("LOSES THE REPLY" in finding.story for finding in report.findings)


@pytest.mark.parametrize("client", ["httpx", "aiohttp"])
def test_a_request_to_an_allowed_address_is_gated_and_sent(project, client):
    heard = []

    class Provider(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(b'{"id": "real"}')

    with http.server.HTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        body = charging(client).replace("https://pay.example", f"http://{address}")
        report = project.fuzz(body, TOP, allow=[address], **ONCE)
        server.shutdown()
    assert heard and subjects(report) == {f"POST {address}/charges"}


@pytest.mark.parametrize(
    "text", ["pay.example={}", "POST pay.example/x?a=1={}", "POST pay.example/x={oops"]
)
def test_a_wrong_reply_is_named(text):
    with pytest.raises(UsageError, match="--http"):
        parse_http_reply(text)


def test_a_reply_may_be_written_with_its_scheme():
    assert parse_http_reply('post https://a.example/x={"a": "b=c"}') == (
        "POST a.example/x",
        {"a": "b=c"},
    )
