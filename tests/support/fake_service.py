"""A fake of IBM's service on loopback, which runs the submitted circuits on Aer."""

import base64
import json
import os
import socket
import threading
import time
from collections import deque
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from qstkit.measurements.hardware import pacing
from tests.support import dense, service_rules

BACKEND = "ibm_fake"
CRN = "crn:v1:bluemix:public:quantum-computing:us-east:a/account:instance::"
TOKEN = "not-a-real-token"
READOUT = dense.create_readout_matrices(7)
RAN_AT = datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)


def isolate_network(monkeypatch, port, home):
    """Reject every connection but those to the fake service, and hide the user's accounts."""
    address = ("127.0.0.1", port)

    def restrict_destination(owner, name, destination):
        original = getattr(owner, name)

        def call_if_allowed(*args, **kwargs):
            if destination(args) != address:
                raise ConnectionRefusedError(f"tests may reach only {address}")
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, call_if_allowed)

    restrict_destination(socket, "getaddrinfo", lambda args: args[:2])
    restrict_destination(socket.socket, "connect", lambda args: args[1])
    restrict_destination(socket.socket, "connect_ex", lambda args: args[1])
    for name in list(os.environ):
        if name.upper().startswith(("QISKIT_IBM", "IBM_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name in ("IAM_URL", "GLOBAL_SEARCH_URL", "GLOBAL_CATALOG_URL"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{port}")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.setenv("USAGE_DATA_OPT_OUT", "True")
    monkeypatch.chdir(home)


def connect_client(monkeypatch, port, home):
    """Return the real client, made only after `isolate_network`."""
    isolate_network(monkeypatch, port, home)
    from qiskit_ibm_runtime import QiskitRuntimeService

    return QiskitRuntimeService(
        channel="ibm_quantum_platform",
        token=TOKEN,
        instance=CRN,
        url=f"http://127.0.0.1:{port}",
        url_resolver=lambda *_: f"http://127.0.0.1:{port}/api",
    )


@pytest.fixture
def ibm(monkeypatch, tmp_path):
    """A running fake service, with the client's `service` and `backend`."""
    with FakeService() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.service = connect_client(monkeypatch, server.server_port, tmp_path)
        server.backend = server.service.backend(BACKEND)
        monkeypatch.setattr(pacing, "time", server.clock)
        monkeypatch.setattr(pacing, "_submission_times", deque(maxlen=pacing.MAX_SUBMISSIONS))
        monkeypatch.setattr("urllib3.Retry.get_backoff_time", lambda _: 0)
        yield server
        server.shutdown()


class VirtualClock:
    """The time of the service's rate limit, which passes only while the client sleeps."""

    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class FakeService(ThreadingHTTPServer):
    """The service.

    `script` lists the outcome of each next submission: a job's status; "empty" for a job without
    a result; "rejected" for a 503; "doubled" for a 503 although the job was taken; "lost" for no
    reply; or a function to call before it is dropped. After the script, jobs complete.

    A sixth submission within a minute of `clock` gets status 429, and so does every request for
    jobs before the time `throttled_until`. A job that breaks one of `service_rules` fails.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.jobs, self.script, self.listing = {}, [], True
        self.clock, self.submission_times = VirtualClock(), []
        self.throttled_until = self.throttled_count = 0

    def list_job_indices(self, *statuses):
        """The indices of the accepted jobs, in order."""
        jobs = [j for j in self.jobs.values() if not statuses or j["status"] in statuses]
        return [int(job["tags"][-1].rpartition("-")[2]) for job in jobs]

    def complete_jobs(self):
        for job in self.jobs.values():
            if job["status"] in ("Queued", "Running"):
                job["status"] = "Completed"

    def route_request(self, method, path, query, body):
        """Return a status and a body, or None to close the connection."""
        is_submission = (method, path) == ("POST", "/api/jobs")
        recent_count = sum(start > self.clock.now - 60 for start in self.submission_times)
        is_throttled = path.startswith("/api/jobs") and self.clock.now < self.throttled_until
        if is_throttled or (is_submission and recent_count >= 5):
            self.throttled_count += 1
            return 429, {}
        match method, path.strip("/").split("/"):
            case "POST", ["identity", "token"]:
                claims = {"iat": int(time.time()), "exp": int(time.time()) + 3600}
                pieces = (json.dumps(part).encode() for part in ({"alg": "RS256"}, claims, ""))
                token = b".".join(base64.urlsafe_b64encode(p).rstrip(b"=") for p in pieces)
                return 200, {"access_token": token.decode()}
            case "POST", ["v3", "resources", "search"]:
                item = {"crn": CRN, "name": "lab", "tags": [], "service_plan_unique_id": "plan"}
                return 200, {"items": [{**item, "doc": {"extensions": {"quota": 1}}}]}
            case "GET", ["plan"]:
                plan = {"en": {"display_name": "Open"}}
                return 200, {"overview_ui": plan, "metadata": {"pricing": {"type": "free"}}}
            case "GET", ["api", "backends"]:
                return 200, {"devices": [{"name": BACKEND}]}
            case "GET", ["api", "backends", _, "status"]:
                return 200, {"state": True, "status": "active"}
            case "GET", ["api", "backends", _, resource]:
                name = "conf_lagos.json" if resource == "configuration" else "props_lagos.json"
                file = files("qiskit_ibm_runtime.fake_provider.backends.lagos") / name
                return 200, {**json.loads(file.read_text()), "backend_name": BACKEND}
            case "POST", ["api", "jobs"]:
                return self._submit_job(json.loads(body))
            case "GET", ["api", "jobs"]:
                return self._list_jobs(query) if self.listing else (403, {})
            case _, ["api", "jobs", name, *rest] if name in self.jobs:
                return self._get_job(self.jobs[name], *rest)
            case _, ["api", "sessions", *_] | ["api", "instances", "usage"]:
                return 200, {"id": "batch-1"}
        return 404, {}

    def _submit_job(self, request):
        action = self.script.pop(0) if self.script else "Completed"
        if callable(action):
            return action()
        if action == "rejected":
            return 503, {}
        if len(request.get("tags", ())) > 8:
            return 400, {}
        self.submission_times.append(self.clock.now)
        violation = service_rules.find_violation(decode_program(request), self.backend.target)
        action = "Failed" if violation else action
        name = f"job-{len(self.jobs)}"
        status = {"empty": "Completed", "lost": "Queued", "doubled": "Queued"}.get(action, action)
        self.jobs[name] = {
            "tags": [],
            **request,
            "id": name,
            "status": status,
            "empty": action == "empty",
            "reason": violation or "The fridge warmed up",
        }
        replies = {"lost": None, "doubled": (503, {})}
        return replies.get(action, (200, {"id": name, "backend": BACKEND}))

    def _list_jobs(self, query):
        jobs = [job for job in self.jobs.values() if set(query["tags"]) <= set(job["tags"])]
        jobs = jobs if query.get("sort") == ["ASC"] else jobs[::-1]
        page = jobs[int(query.get("offset", [0])[0]) :][: int(query["limit"][0])]
        return 200, {"jobs": [self._get_job(job)[1] for job in page], "count": len(jobs)}

    def _get_job(self, job, action=None):
        if action == "cancel":
            job["status"] = "Cancelled"
        if action == "results":
            if job["empty"] or job["status"] != "Completed":
                return 200, ""
            job["empty"] = bool(job.get("private"))
            return 200, _simulate_results(job)
        reason = job["reason"] if job["status"] == "Failed" else None
        fields = {key: job.get(key) for key in ("id", "backend", "tags", "private")}
        state = {"status": job["status"], "reason": reason}
        return 200, {**fields, "program": {"id": job["program_id"]}, "state": state}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if answer := self.server.route_request(self.command, url.path, parse_qs(url.query), body):
            status, content = answer
            data = (content if isinstance(content, str) else json.dumps(content)).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass


def decode_program(job):
    """Decode what a job is to run."""
    from ibm_quantum_schemas.executor.version_2_0 import ParamsModel
    from qiskit_ibm_runtime.quantum_program.converters.converters_2_0 import (
        quantum_program_from_2_0,
    )

    return quantum_program_from_2_0(ParamsModel.model_validate(job["params"]))[0]


def _sample_ideal_shots(circuit, binds, measured_qubits, shot_count, rng):
    """Return the classical bits of each bound circuit and shot, as integers."""
    from qiskit_aer import AerSimulator

    unitary = circuit.remove_final_measurements(inplace=False)
    is_dynamic = unitary.has_control_flow_op() or {"measure", "reset"} & unitary.count_ops().keys()
    if is_dynamic or len(measured_qubits) < circuit.num_clbits:
        options = {"shots": shot_count, "seed_simulator": int(rng.integers(2**31))}
        result = AerSimulator().run(circuit, parameter_binds=binds, **options).result()
        rows = (row.data.counts for row in result.results)
        return np.array([np.repeat([int(k, 16) for k in r], [*r.values()]) for r in rows], "u2")
    # NumPy draws millions of shots far faster than Aer does.
    unitary.save_probabilities([measured_qubits[clbit] for clbit in circuit.clbits])
    result = AerSimulator().run(unitary, parameter_binds=binds, shots=1).result()
    probabilities = np.array([row.data.probabilities for row in result.results])
    table = rng.multinomial(shot_count, probabilities / probabilities.sum(axis=1, keepdims=True))
    return np.array([np.repeat(np.arange(len(row), dtype="u2"), row) for row in table])


def _simulate_results(job):
    """Run a job with perfect gates and `READOUT`. The same part always gets the same shots."""
    from ibm_quantum_schemas.executor.version_2_0 import models
    from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample

    program, rng, data = (
        decode_program(job),
        np.random.default_rng(list("".join(job["tags"][-1:]).encode())),
        [],
    )
    for item in program.items:
        if hasattr(item, "samplex"):
            arrays = broadcast_sample(
                item.samplex.finalize(), item.samplex_arguments, item.shape, rng
            )
            values = arrays.pop("parameter_values")
        else:
            arrays, values = {}, item.circuit_arguments
        circuit = service_rules.convert_for_aer(item.circuit)
        binds = [{p: values[..., k].ravel().tolist() for k, p in enumerate(circuit.parameters)}]
        read = {step.clbits[0]: step.qubits[0] for step in circuit.data if step.name == "measure"}
        shots = _sample_ideal_shots(circuit, binds, read, program.shots, rng)
        for register in circuit.cregs:
            bits = np.empty((*shots.shape, len(register)), bool)
            for index, bit in enumerate(register):
                matrix = READOUT[circuit.find_bit(read[bit]).index] if bit in read else np.eye(2)
                flip_probabilities = matrix[1].astype("f4")
                prepared = shots >> circuit.find_bit(bit).index & 1
                bits[..., index] = rng.random(shots.shape, "f4") < flip_probabilities[prepared]
            arrays[register.name] = bits.reshape(*values.shape[:-1], program.shots, -1)
        tensors = {key: models.CompressedTensorModel.from_numpy(a) for key, a in arrays.items()}
        data.append({"results": tensors, "metadata": {}})
    return models.QuantumProgramResultModel(
        data=data,
        metadata={"chunk_timing": [{"start": RAN_AT, "stop": RAN_AT, "parts": []}]},
        passthrough_data=program.passthrough_data,
        semantic_role=program._semantic_role,
    ).model_dump_json()
