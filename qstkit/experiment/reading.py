"""The add-on's name for the reader of `ExperimentData`, which `qstkit.load` also uses."""

from qstkit.formats.experiment_data.reading import read_counts

__all__ = ["read_counts"]
