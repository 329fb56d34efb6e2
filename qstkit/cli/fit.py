"""``qstkit fit``: fit the state of stored measurements."""

from dataclasses import replace
from typing import Any
from urllib.parse import quote

import click

from qstkit.cli import launcher
from qstkit.cli.direct import fit_or_estimate
from qstkit.cli.fitting import FitOptions
from qstkit.cli.fitting_options import fitting_options
from qstkit.cli.load_options import FILE_OPTIONS, add_load_options
from qstkit.cli.options import is_builtin_state, postselect_option, seed_option
from qstkit.cli.process import (
    ProcessModelOptions,
    is_process_data,
    load_process_target,
    process_model_options,
)
from qstkit.cli.terminal import create_progress_bar, terminate_on_sigint
from qstkit.errors import DataError

_SAMPLE_PLACEHOLDER = "{sample}"
_OUTPUTS = ("out", "report", "plot", "table", "checkpoint")


@click.command("fit")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--target",
    metavar="NAME|FILE",
    help="The state or the gate to compare with; by default the circuit that the data carry.",
)
@click.option("--readout", metavar="FILE", help="Correct for this readout calibration.")
@process_model_options
@add_load_options
@postselect_option
@seed_option
@fitting_options
def command(
    files: tuple[str, ...],
    target: str | None,
    readout: str | None,
    postselect: dict[int, int] | None,
    seed: int | None,
    process_models: ProcessModelOptions,
    fitting: FitOptions,
    **load_options: Any,
) -> None:
    """Reconstruct the state or the process from a file of measurements.

    FILE is JSON, text, a workbook, NPY, NPZ, MAT or HDF5, of counts, Pauli values or photon counts;
    several are one run. A saved fit is printed, or refitted if --solver, --rank or --readout is
    given. Under mpiexec the fit is distributed, and {rank} in FILE gives each its own file.
    """
    from qstkit import formats
    from qstkit.data import Counts
    from qstkit.formats.loading import list_paths
    from qstkit.formats.shards import list_rank_files
    from qstkit.solvers.core import mpi

    comm = launcher.get_communicator()
    paths = list_paths(
        [path for file in files for path in list_rank_files(file, mpi.get_size(comm))]
    )
    inputs = (
        *map(str, paths),
        target,
        readout,
        process_models.reference,
        *(load_options[name] for name in FILE_OPTIONS),
    )
    if not load_options["all_samples"]:
        fitting.validate_options(*inputs)
    with terminate_on_sigint(), create_progress_bar("Reading", fitting.quiet):
        loaded = formats.load_part(files[0] if len(files) == 1 else files, comm, **load_options)
        jobs = []
        if isinstance(loaded, list):  # a saved sweep
            loaded = {str(index): member for index, member in enumerate(loaded)}
        for sample, content in loaded.items() if isinstance(loaded, dict) else [(None, loaded)]:
            options = fitting if sample is None else _fill_output_paths(fitting, sample)
            options.validate_options(*inputs)
            data: Any = getattr(content, "data", content)
            if postselect is not None:
                if not isinstance(data, Counts):
                    raise DataError(f"--postselect applies to counts, but {files[0]} has {data!r}")
                content = data = data.postselect(postselect)
            if readout is not None:
                if not hasattr(data, "with_readout"):
                    raise DataError(
                        f"--readout corrects counts by setting, but {files[0]} has {data!r}"
                    )
                order = load_options["bit_order"] or load_options["qubit_order"]
                data = data.with_readout(formats.load_readout(readout, order))
            if process_models.is_set:
                content = data = process_models.apply_models(data, load_options)
            state = (
                None
                if target is None or not launcher.is_root_rank()
                else _load_target(target, data)
            )
            jobs.append((sample, options, content, data, state))
    for sample, options, content, data, state in jobs:
        needs_fit = (
            content is data
            or readout
            or fitting.rank is not None
            or fitting.solver != "auto"
            or fitting.is_tensor_fit
        )
        needs_fit = mpi.allreduce_any(bool(needs_fit), comm)
        if needs_fit and mpi.get_size(comm) == 1 and not is_process_data(data):
            fit_or_estimate(options, data, state, seed, sample)
        else:
            fit = options.fit_data(data, seed) if needs_fit else content
            options.output_result(fit, state, sample)


def _fill_output_paths(fitting: FitOptions, sample: str) -> FitOptions:
    """Return the options with the sample's name, percent-encoded, in each output path."""
    name = quote(sample, safe="") if sample.strip(".") else sample.replace(".", "%2E")
    paths: dict[str, Any] = {key: path for key in _OUTPUTS if (path := getattr(fitting, key))}
    for key, path in paths.items():
        if _SAMPLE_PLACEHOLDER not in path:
            raise DataError(
                f"with --all-samples or a sweep, --{key} must contain {_SAMPLE_PLACEHOLDER}, which "
                f"each sample's name replaces, got {path!r}"
            )
        paths[key] = path.replace(_SAMPLE_PLACEHOLDER, name)
    return replace(fitting, **paths)


def _load_target(name_or_path: str, data: Any) -> Any:
    """Return the target, checked against the data."""
    from qstkit import circuits, formats
    from qstkit.circuits.compact_targets import convert_to_compact_state
    from qstkit.circuits.targets import convert_array_to_factor

    if is_process_data(data):
        return load_process_target(name_or_path, data)
    if name_or_path.lower() == "random":
        if (circuit := data.circuit) is None or circuit.name != "random":
            raise DataError(
                "a random target is known only from data that carry its circuit; give the target "
                "as a file"
            )
        return None
    if is_builtin_state(name_or_path):
        return circuits.create_named_circuit(name_or_path, data.n)
    target = formats.load_target(name_or_path)
    if set(data.dims) != {2}:
        convert_array_to_factor(target, data.dims)
    elif hasattr(target, "count_ops"):
        convert_to_compact_state(target, data.n, data.origin.qubits)
    else:
        circuits.convert_to_factor(target, data.n)
    return target
