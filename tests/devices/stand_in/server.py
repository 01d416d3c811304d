"""The stand-in's endpoints, as the runtime's api/rest calls them, and those for signing in."""

import contextlib
import json
import re
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import jwt
import pydantic

from .chips import Chip
from .jobs import MAX_SECONDS, Job

TOKEN = "s3cr3t-0123456789abcdefghijklmnopqrstuvwxyz"
INSTANCE = "crn:v1:bluemix:public:quantum-computing:us-east:a/0:0::"
API_VERSION = "2026-04-15"
BEARER = jwt.encode({"iat": 0, "exp": 2**33}, "k" * 32)
API = "/experimental"  # The runtime uses a URL with this word as it is given.
ROUTES = {
    "sign_in": "POST /identity/token",
    "instances": "POST /v3/resources/search",
    "plan": "GET /open",
    "backends": f"GET {API}/backends",
    "configuration": rf"GET {API}/backends/(\w+)/configuration",
    "properties": rf"GET {API}/backends/(\w+)/properties",
    "status": rf"GET {API}/backends/(\w+)/status",
    "usage": f"GET {API}/instances/usage",
    "submit": f"POST {API}/jobs",
    "listing": f"GET {API}/jobs",
    "job": rf"GET {API}/jobs/(\w+)",
    "results": rf"GET {API}/jobs/(\w+)/results",
    "metrics": rf"GET {API}/jobs/(\w+)/metrics",
    "cancel": rf"POST {API}/jobs/(\w+)/cancel",
}


class Refusal(Exception):
    """An HTTP status and its message."""


class Service:
    """The service's state, with a method for each of ``ROUTES``. Tests steer it by its attributes.

    Attributes:
        held: How many of the next jobs stay in the queue until ``finish``.
        queue_seconds: How long the others do.
        slowness: How many times longer than calibrated a job takes.
        pending_reads: How often a job's bill is read before it is final.
        time_field: Whether bills still have ``qpu_charge_time_seconds``.
        minute: The seconds in which five jobs may be submitted.
        calls: The routes that were asked for, in order.
        refused: The status of each request that was refused.
    """

    def __init__(self, url):
        self.environment = {
            "QISKIT_IBM_TOKEN": TOKEN,
            "QISKIT_IBM_INSTANCE": INSTANCE,
            "QISKIT_IBM_URL": url + API,
            **dict.fromkeys(["IAM_URL", "GLOBAL_SEARCH_URL", "GLOBAL_CATALOG_URL"], url),
            "USAGE_DATA_OPT_OUT": "True",
            "no_proxy": "127.0.0.1",
        }
        self.chips = {"ibm_five": Chip("fake_manila", 9), "ibm_seven": Chip("fake_lagos", 3)}
        self.held, self.queue_seconds, self.slowness = 0, 0.0, 1.0
        self.pending_reads, self.time_field = 0, True
        self.minute, self.max_bytes = 60.0, 50_000_000
        self.jobs, self.calls, self.refused = [], [], []
        self._arrivals, self._reads, self._held = [], {}, set()

    def finish(self):
        """Run every job that waits."""
        self._held.clear()
        for job in self.jobs:
            if job.status == "Queued":
                job.run(self.slowness)

    def answer(self, verb, url, headers, body):
        for job in self.jobs:
            waited = (datetime.now(UTC) - job.created).total_seconds() >= self.queue_seconds
            if job.status == "Queued" and waited and job not in self._held:
                job.run(self.slowness)
        if url.path.startswith(API):
            if headers["Authorization"] != f"Bearer {BEARER}" or headers["Service-CRN"] != INSTANCE:
                raise Refusal(401, "not signed in")
            if headers["IBM-API-Version"] != API_VERSION:
                raise Refusal(410, f"API version {headers['IBM-API-Version']} is retired")
        for name, route in ROUTES.items():
            if found := re.fullmatch(route, f"{verb} {url.path}"):
                self.calls.append(name)
                return getattr(self, name)(*found.groups(), query=parse_qs(url.query), body=body)
        raise Refusal(404, f"no {verb} {url.path}")

    def sign_in(self, body, **_):
        if parse_qs(body.decode())["apikey"] != [TOKEN]:
            raise Refusal(400, "Provided API key could not be found")
        return {"access_token": BEARER, "refresh_token": "none"}

    def instances(self, **_):
        known = {"crn": INSTANCE, "name": "mine", "tags": [], "service_plan_unique_id": "open"}
        return {"items": [known | {"doc": {"extensions": {"backends": ["ANY"]}}}]}

    def plan(self, **_):
        named = {"overview_ui": {"en": {"display_name": "Open"}}}
        return named | {"metadata": {"pricing": {"type": "free"}}}

    def backends(self, **_):
        listed = [
            {"name": name, "queue_length": chip.queue, "qubits": chip.configuration["n_qubits"]}
            for name, chip in self.chips.items()
        ]
        return {"devices": [one | {"status": {"name": "online"}} for one in listed]}

    def _chip(self, name):
        if name not in self.chips:
            raise Refusal(404, f"no backend {name}")
        return self.chips[name]

    def configuration(self, name, **_):
        return self._chip(name).configuration | {"backend_name": name}

    def properties(self, name, query, **_):
        before = [*map(datetime.fromisoformat, query.get("updated_before", ()))]
        return self._chip(name).properties(*before)

    def status(self, name, **_):
        return {"state": True, "status": "active", "length_queue": self._chip(name).queue}

    def usage(self, **_):
        return {"usage_consumed_ru": 0, "usage_limit_ru": 10, "usage_limit_reached": False}

    def submit(self, body, **_):
        now = time.monotonic()
        if sum(now - then < self.minute for then in self._arrivals) >= 5:
            raise Refusal(429, "Too many requests")
        if len(body) > self.max_bytes:
            raise Refusal(413, "The request is too large")
        asked = json.loads(body)
        if asked["program_id"] != "executor" or not 0 <= asked.get("cost", 0) <= MAX_SECONDS:
            raise Refusal(400, "The program or the cost is not valid")
        try:
            job = Job(len(self.jobs), asked, self._chip(asked["backend"]))
        except pydantic.ValidationError as error:
            raise Refusal(400, str(error)) from None
        job.size = len(body)
        self._arrivals.append(now)
        self.jobs.append(job)
        if self.held:
            self.held -= 1
            self._held.add(job)
        return {"id": job.id, "backend": job.backend}

    def _job(self, name):
        for job in self.jobs:
            if job.id == name:
                return job
        raise Refusal(404, "Job not found")

    def listing(self, query, **_):
        found = [job.described() for job in self.jobs if {*query["tags"]} <= {*job.tags}]
        return {"jobs": found, "count": len(found)}

    def job(self, name, **_):
        return self._job(name).described()

    def results(self, name, **_):
        job = self._job(name)
        return job.result if job.status == "Completed" else ""

    def metrics(self, name, **_):
        job, self._reads[name] = self._job(name), self._reads.get(name, 0) + 1
        pending = job.status == "Queued" or self._reads[name] <= self.pending_reads
        return job.metrics(pending, self.time_field)

    def cancel(self, name, **_):
        if self._job(name).status != "Queued":
            raise Refusal(409, "The job is over")
        self._job(name).end("Cancelled")
        return ""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        service, status = self.server.service, 200
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        try:
            with self.server.lock:
                reply = service.answer(self.command, urlsplit(self.path), self.headers, body)
        except Refusal as refusal:
            status, message = refusal.args
            service.refused.append(status)
            reply = {"errors": [{"message": message}]}
        except ConnectionError:  # A test hangs up.
            return
        text = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        with contextlib.suppress(ConnectionError):  # A test killed the caller.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", len(text))
            self.end_headers()
            self.wfile.write(text)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    """Yield a ``Service`` that listens on a free port of this machine."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.service = Service(f"http://127.0.0.1:{server.server_port}")
        server.lock = threading.Lock()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.service
        finally:
            server.shutdown()
