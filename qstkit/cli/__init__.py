"""The ``qstkit`` command: one module for each subcommand, with a click command named ``command``.

``--help`` imports every subcommand, so each imports NumPy, Qiskit and the library in its function.
"""

import atexit
import gc
import importlib
import io
import os
import shlex
import sys
import threading
from typing import Any

import click

from qstkit._version import __version__
from qstkit.cli import launcher
from qstkit.cli.terminal import replace_control_characters
from qstkit.cli.write_errors import report_write_errors
from qstkit.errors import DataError
from qstkit.startup import prefer_fast_startup

_SUBCOMMANDS = (
    "run",
    "certify",
    "sweep",
    "map",
    "fit",
    "inspect",
    "plan",
    "submit",
    "collect",
    "compare",
)
# Under a launcher these use every rank. Any other subcommand runs on rank 0 alone.
_DISTRIBUTED_SUBCOMMANDS = ("run", "fit")
# Net allocations between garbage collections. Importing Qiskit and Numba makes several 100,000.
_COLLECTION_THRESHOLD = 50_000


class _InputError(click.ClickException):
    exit_code = 2


class _LazyGroup(click.Group):
    """Imports subcommands lazily, and reports expected exceptions in one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUBCOMMANDS:
            return None
        return importlib.import_module(f"{__name__}.{cmd_name}").command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["command"] = shlex.join(["qstkit", *args])  # for the report
        ctx.meta["subcommand"] = args and args[0]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        is_distributed = ctx.meta["subcommand"] in _DISTRIBUTED_SUBCOMMANDS
        try:
            with (
                report_write_errors(ctx),
                launcher.enter_launcher_context(ctx, is_distributed),
                prefer_fast_startup(),
            ):
                return super().invoke(ctx)
        except (DataError, ImportError) as error:
            raise _InputError(replace_control_characters(str(error))) from error
        except BrokenPipeError:
            raise  # click exits without a message
        except (OSError, MemoryError) as error:
            raise click.ClickException(
                replace_control_characters(str(error)) or "out of memory"
            ) from error
        except KeyboardInterrupt as interrupt:
            click.echo(" ".join(["\nInterrupted.", *getattr(interrupt, "__notes__", ())]), err=True)
            # Python would wait for a simulator's threads. Unfinished files are already removed.
            if any(thread.name.startswith("ThreadPool") for thread in threading.enumerate()):
                os._exit(130)
            ctx.exit(130)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="qstkit")
def main() -> None:
    """Quantum state tomography: from a circuit or from counts to a state and its fidelity."""


def run_program() -> None:
    """Run `main` as a process, without the garbage collections that take a third of a short run."""
    gc.set_threshold(_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)
    main(prog_name="qstkit")
