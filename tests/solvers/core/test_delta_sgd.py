import numpy as np
import pytest

from benchmarks.optimizers.images import FASHION_MNIST_DIRECTORY, load_images
from qstkit.solvers import core


def measure_step_sizes(curvature, method, steps, trial_count=1):
    points = [np.ones(1)]
    problem = core.FiniteSum(lambda x, _: curvature * x, 4)
    run = core.minimize(
        problem, method, [1], steps=steps, batch_size=2, callback=lambda _, x, __: points.append(x)
    )
    assert run.evaluations == 2 * steps - 1 + method.probe + trial_count
    points = np.ravel(points)
    return (1 - points[1:] / points[:-1]) / curvature


def test_delta_sgd_grows_no_faster_than_its_cap():
    expected, theta = [0.2], 1
    for _ in range(9):
        theta = np.sqrt(1 + 0.1 * theta)
        expected.append(expected[-1] * theta)
    np.testing.assert_allclose(measure_step_sizes(0.01, core.DeltaSGD(), 10), expected)


def test_delta_sgd_steps_by_gamma_over_twice_the_smoothness():
    np.testing.assert_allclose(
        measure_step_sizes(8, core.DeltaSGD(gamma=1), 4), [0.2] + [1 / 16] * 3
    )
    np.testing.assert_allclose(measure_step_sizes(8, core.DeltaSGD(gamma=1, probe=True), 4), 1 / 16)


def test_the_published_rule_never_shortens_the_first_step():
    method = core.DeltaSGD(gamma=2, backtrack=False)
    np.testing.assert_allclose(measure_step_sizes(50, method, 2, trial_count=0), [0.2, 1 / 50])


@pytest.mark.parametrize("has_loss", [False, True])
def test_backtracking_selects_the_largest_halving_that_meets_armijos_condition(has_loss):
    buffer = np.zeros(1)

    def evaluate_loss(x):
        buffer[:] = 76 * x
        return 38 * x[0] ** 2 if has_loss else None, buffer

    # The condition is 76·step ≤ 1.8. The step 0.025 decreases the loss, but not sufficiently.
    run = core.minimize(core.Smooth(evaluate_loss), core.DeltaSGD(), [1.0], steps=1)
    assert run.x == pytest.approx(1 - 76 * 0.0125) and run.evaluations == 6


def test_backtracking_shortens_a_later_step_on_a_minibatch_of_higher_curvature():
    minibatches = []

    def evaluate_saturating_loss(x, indices):
        if not minibatches:
            minibatches.append(indices)
        if indices is minibatches[0]:
            return x[0] + 10, np.ones(1)
        return np.logaddexp(20 * x[0], -20 * x[0]), 20 * np.tanh(20 * x)

    # The gradient is 20 at x = 1.2 and at x = 1, so the smoothness term sets no limit.
    problem = core.FiniteSum(evaluate_saturating_loss, 2)
    for backtrack, expected in (False, 1 - 4 * 1.1**0.5), (True, 1 - 1.1**0.5):
        minibatches.clear()
        run = core.minimize(
            problem, core.DeltaSGD(backtrack=backtrack), [1.2], steps=2, batch_size=1
        )
        assert run.x == pytest.approx(expected)


def test_backtracking_recovers_from_an_infinite_loss():
    problem = core.Smooth(lambda x: (np.inf, None) if x[0] <= 0 else (50 * x[0], 50 + 0 * x))
    assert core.minimize(problem, core.DeltaSGD(), [1.0], steps=1).x == pytest.approx(0.375)


def test_backtracking_keeps_the_step_where_the_subgradient_is_no_descent_direction():
    problem = core.Smooth(lambda x: (1 + abs(x[0]), np.where(x < 0, -1.0, 1.0)))
    assert core.minimize(problem, core.DeltaSGD(), [0.0], steps=1).x == -0.2


def test_delta_sgd_stays_at_a_stationary_point():
    run = core.minimize(
        core.Smooth(lambda x: (0.0, x - 1)),
        core.DeltaSGD(delta=1),
        np.ones(2, "float32"),
        steps=3000,
    )
    assert not run.diverged and (run.x == 1).all()


def measure_accuracy(data, method, alpha):
    """Train one ReLU layer of 32 units on 50 clients; score the last 10 of 60 rounds, twice."""
    (inputs, labels), (test_inputs, test_labels) = data
    width, scores = inputs.shape[1], []

    def compute_activations(x, inputs):
        hidden = np.maximum(inputs @ x[:width] + x[width], 0)
        return hidden, hidden @ x[width + 1 : -1].T + x[-1, :10]

    def compute_gradient(x, rows):
        hidden, logits = compute_activations(x, inputs[rows])
        errors = np.exp(logits - logits.max(1, keepdims=True))
        errors = (errors / errors.sum(1, keepdims=True) - np.eye(10)[labels[rows]]) / len(rows)
        hidden_errors = errors @ x[width + 1 : -1] * (hidden > 0)
        bias = np.concatenate([errors.sum(0), np.zeros(22)])
        return np.vstack(
            [inputs[rows].T @ hidden_errors, hidden_errors.sum(0), errors.T @ hidden, bias]
        )

    def record_accuracy(step_count, x, _):
        if step_count > 50:
            scores.append(
                100 * np.mean(compute_activations(x, test_inputs)[1].argmax(1) == test_labels)
            )

    for seed in range(2):
        x0 = np.random.default_rng(seed).normal(size=(width + 12, 32))
        x0 *= np.repeat([(2 / width) ** 0.5, 0, 32**-0.5, 0], [width, 1, 10, 1])[:, None]
        clients = [
            core.FiniteSum(lambda x, i, rows=rows: compute_gradient(x, rows[i]), 256)
            for rows in core.dirichlet_split(labels, 50, alpha, 256, seed)
        ]
        options = dict(
            rounds=60, batch_size=32, participation=0.1, seed=seed, callback=record_accuracy
        )
        if core.federate(clients, method, x0, **options).diverged:
            return 10.0
    return np.mean(scores)


def standardize_and_split(inputs, labels, train):
    inputs = (inputs - inputs.mean()) / inputs.std()
    return (inputs[:train], labels[:train]), (inputs[train:], labels[train:])


@pytest.fixture(scope="module")
def digits():
    inputs, labels = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    data = standardize_and_split(inputs[order], labels[order], 1400)
    return data, {
        step: measure_accuracy(data, core.SGD(step), 0.1) for step in (0.01, 0.1, 0.2, 0.5)
    }


def test_untuned_delta_sgd_is_near_the_best_sgd(digits):
    data, sgd = digits
    assert measure_accuracy(data, core.DeltaSGD(), 0.1) > max(max(sgd.values()) - 3, sgd[0.01])


def test_the_default_tolerates_inputs_scaled_by_ten(digits):
    data = [(10 * inputs, labels) for inputs, labels in digits[0]]
    published = measure_accuracy(data, core.DeltaSGD(gamma=2, backtrack=False), 0.1)
    assert measure_accuracy(data, core.DeltaSGD(), 0.1) > max(90, published + 5)


@pytest.mark.skipif(
    not FASHION_MNIST_DIRECTORY.is_dir(), reason="needs Debian's dataset-fashion-mnist"
)
def test_a_step_tuned_on_digits_is_less_accurate_than_delta_sgd_on_fashion_mnist(digits):
    images, labels = (array[:12_000] for array in load_images("fashion-mnist").train)
    pooled = images.reshape(-1, 14, 2, 14, 2).mean((2, 4), float).reshape(-1, 196)
    data, tuned = (
        standardize_and_split(pooled, labels, 10_000),
        core.SGD(max(digits[1], key=digits[1].get)),
    )
    for alpha in 0.1, 0.01:
        assert (
            measure_accuracy(data, core.DeltaSGD(), alpha)
            > measure_accuracy(data, tuned, alpha) + 10
        )
