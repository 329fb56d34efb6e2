"""A mutated file loads or raises a `DataError`, without a warning."""

import json
import random

import pytest

import qstkit
from qstkit import DataError
from tests.support.mutations import mutate_json, mutate_text
from tests.support.paths import FIXTURES
from tests.support.sample_files import create_text_samples

pytestmark = pytest.mark.filterwarnings("error")

TEXT_SAMPLES = create_text_samples()
SAVED_KINDS = [
    *("packed-counts", "unitary-counts", "effect-counts", "kets", "process-counts", "sweep"),
    *("process-fit", "tensor-fit", "direct-result"),
]
MUTATION_COUNT = 100


def collect_errors(path, text, mutators, **options):
    """Load the intact ``text`` and its mutations, and return the messages of the rejected ones."""
    path.write_text(text, encoding="utf-8")
    qstkit.load(path, **options)
    rng, messages = random.Random(path.name), []
    for _ in range(MUTATION_COUNT):
        path.write_text(rng.choice(mutators)(text, rng), encoding="utf-8")
        try:
            data = qstkit.load(path, **options)
        except DataError as error:
            messages.append(str(error))
        else:
            assert repr(data) and data.to_record()
    return messages


@pytest.mark.parametrize("name", TEXT_SAMPLES)
def test_mutated_text_has_a_specific_error(name, tmp_path):
    text, options = TEXT_SAMPLES[name]
    mutators = [mutate_text, *[mutate_json] * 3 * name.endswith(".json")]
    messages = collect_errors(tmp_path / name, text, mutators, **options)
    assert messages and max(map(len, messages)) < 1000
    assert not [message for message in messages if "damaged or of another format" in message]


@pytest.mark.parametrize("kind", SAVED_KINDS)
def test_mutated_saved_file_loads_or_is_rejected(kind, tmp_path):
    path = FIXTURES / f"{kind}.v2.json"
    messages = collect_errors(tmp_path / path.name, path.read_text(), [mutate_json])
    assert len(messages) > MUTATION_COUNT / 2


def test_damaged_terms_of_a_tensor_network_are_rejected_on_loading(load_text):
    record = json.loads((FIXTURES / "tensor-fit.v2.json").read_text())
    record["selection"]["shot_count"] = -1
    with pytest.raises(DataError, match="shot_count"):
        load_text(json.dumps(record), "fit.json")
