"""Launching Python under mpiexec; ``QSTKIT_MPIEXEC`` selects another launcher, with its options."""

import os
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
LAUNCHER = shlex.split(os.environ.get("QSTKIT_MPIEXEC", "")) or [MPIEXEC]
needs_mpi = pytest.mark.skipif(
    LAUNCHER[0] is None or find_spec("mpi4py") is None, reason="needs mpiexec and mpi4py"
)


def run_under_mpi(rank_count, *arguments, directory=None):
    command = [*LAUNCHER, "-n", str(rank_count), sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=directory)
