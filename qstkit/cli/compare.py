"""``qstkit compare``: test whether two runs prepared the same state."""

import json

import click

from qstkit.cli.options import json_option
from qstkit.cli.terminal import replace_control_characters


@click.command("compare")
@click.argument("first")
@click.argument("second")
@click.option("--table", metavar="FILE", help="Write the estimates as a table (.csv, .tex).")
@json_option
def command(first: str, second: str, table: str | None, as_json: bool) -> None:
    """Test whether two runs prepared the same state, and estimate their distance.

    FIRST and SECOND are files of data or saved fits, as qstkit fit reads them without options.
    """
    from qstkit import compare_states, load
    from qstkit.analysis.tables import TABLE_SUFFIXES
    from qstkit.cli.outputs import validate_outputs

    validate_outputs([first, second], [(table, TABLE_SUFFIXES)])
    comparison = compare_states(load(first), load(second))
    text = json.dumps(comparison.to_dict()) if as_json else str(comparison)
    click.echo(replace_control_characters(text))
    if table:
        comparison.to_table().save(table)
