"""Time every feature through every interface, with its peak memory, against Qiskit Experiments."""

import tempfile
from pathlib import Path

from benchmarks import output
from benchmarks.survey import commands, features, library


def main() -> None:
    parser = output.create_parser(__doc__)
    parser.add_argument("--only", choices=["library", "files", "commands", "features"])
    options = parser.parse_args()
    report = output.Report("survey", options.quick)
    with tempfile.TemporaryDirectory() as directory:
        for section, title, header, iterate_rows in (
            ("library", "In a warm process, seconds", library.HEADER, library.iterate_rows),
            (
                "files",
                "Files, seconds",
                ["data", "format", "MB", "save", "load", "fit"],
                library.iterate_file_rows,
            ),
            ("commands", "From a cold start", commands.HEADER, commands.iterate_rows),
            ("features", "Other features", features.HEADER, features.iterate_rows),
        ):
            if options.only in (None, section):
                report.add_table(title, header, iterate_rows(Path(directory), options.quick))


if __name__ == "__main__":
    main()
