"""``python -m qstkit`` is the ``qstkit`` command."""

from qstkit.cli import run_program

if __name__ == "__main__":
    run_program()
