"""The headline workloads, with the kernels and with plain CuPy, against one read of their data."""

from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

import qstkit
from benchmarks.gpu import jobs, noisy_models
from qstkit.kernels import devices, reference

HEADER = ["Workload", "Qubits", "Kernels", "Plain CuPy", "Memory bound", "Target"]
# The name, the setup function, the qubits of a full and a quick run, and the target for one H100.
WORKLOADS = [
    ("Rank-1 gradient, all Paulis", jobs.prepare_gradient, 14, 6, "0.9 ms"),
    ("Rank-1 gradient, half of the Paulis", lambda n: jobs.prepare_gradient(n, 0.5), 14, 6, ""),
    ("MiFGD fit, all Paulis", jobs.prepare_table_fit, 16, 5, "0.35 s"),
    ("MiFGD fit, all Paulis", jobs.prepare_table_fit, 17, 6, "2 s"),
    ("Fit from 60 settings", jobs.prepare_few_settings_fit, 20, 5, "0.12 s"),
    ("Fit from 60 settings", jobs.prepare_few_settings_fit, 24, 6, ""),
    ("Default fit and interval, complete counts", jobs.prepare_complete_counts_fit, 11, 4, ""),
    ("Complete process and its interval", noisy_models.prepare_process_fit, 6, 2, "10 s"),
    ("Tensor network, four CZ layers", noisy_models.prepare_chain_fit, 156, 3, "3 s"),
]


def _measure_job(job: jobs.Job, cupy: Any) -> str:
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    seconds, result = jobs.time_job(job, cupy)
    memory = f"{pool.total_bytes() / 1e9:.1f} GB"
    return ", ".join(filter(None, [f"{seconds:.3g} s", memory, result]))


def measure_bandwidth(cupy: Any, quick: bool) -> float:
    """Return the bytes per second that a device-to-device copy reads and writes."""
    source, target = cupy.ones((2, 2**16 if quick else 2**29), np.float32)
    seconds, _ = jobs.time_job(lambda: target.__setitem__(slice(None), source), cupy)
    return 2 * source.nbytes / seconds


def measure_synchronization_latency(cupy: Any) -> float:
    """Return the seconds that reading a scalar result adds to enqueueing its computation."""
    one = cupy.ones(())
    enqueue_seconds, read_seconds = (
        jobs.time_job(lambda consume=consume: [consume(one + one) for _ in range(100)], cupy)[0]
        for consume in (id, float)
    )
    return (read_seconds - enqueue_seconds) / 100


def generate_rows(cupy: Any, quick: bool, baseline: bool, bandwidth: float) -> Iterator[list[str]]:
    for name, prepare_job, full_qubits, quick_qubits, target in WORKLOADS:
        n, results, memory_bound = quick_qubits if quick else full_qubits, ["not run"] * 2, ""
        cupy.get_default_memory_pool().free_all_blocks()  # or the data would pin a larger block
        try:
            job, entry_count = prepare_job(n)
            results[0] = _measure_job(job, cupy)
            memory_bound = f"{4e3 * entry_count / bandwidth:.3g} ms"
            if baseline:
                with mock.patch.object(devices, "load_kernels", lambda: reference):
                    results[1] = _measure_job(job, cupy)
        except qstkit.DataError as error:
            results[results.index("not run")] = f"rejected: {error}"
        job = None
        yield [name, str(n), *results, memory_bound, "" if quick else target]
