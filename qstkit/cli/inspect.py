"""``qstkit inspect``: show how a file is understood, and what it lacks."""

import json
from typing import Any

import click

from qstkit.cli.load_options import add_load_options
from qstkit.cli.terminal import replace_control_characters, terminate_on_sigint


@click.command("inspect")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@add_load_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(files: tuple[str, ...], as_json: bool, **load_options: Any) -> None:
    """Show how a file of measurements is understood, and what it lacks.

    It takes the options of 'qstkit fit' that describe a file, and fits nothing. The exit status
    is 2 if the file does not load.
    """
    from qstkit import formats

    with terminate_on_sigint():
        inspection = formats.inspect(files, **load_options)
    text = json.dumps(inspection.to_dict()) if as_json else str(inspection)
    click.echo("\n".join(map(replace_control_characters, text.splitlines())))
    if inspection.error is not None:
        raise click.exceptions.Exit(2)
