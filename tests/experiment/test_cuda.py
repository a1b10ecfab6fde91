"""Every method with its update on a GPU. Without one, these tests are skipped."""

import pytest
import torch

from metarl import get_flat_params_from, load_run
from tests.experiment.outcomes import outcome, read_rows
from tests.experiment.stateful_cases import CASES
from tests.experiment.tiny_runs import metarl, train, without_curves

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

CUDA = ["--device", "cuda"]
ON_A_GPU = {name: ("navigation", flags) for name, flags in CASES.items()} | {
    "discrete": ("bandit", []),
    "discrete-rl2": ("arms", ["--algo", "rl2"]),
    "features": ("navigation", ["--value-baseline", "random-features"]),
    "features-rl2": ("navigation", ["--algo", "rl2", "--value-baseline", "random-features"]),
}
# These draw from the device's own generator in an update.
DRAW_ON_THE_DEVICE = {"pearl"}


@pytest.fixture(autouse=True)
def quick():
    with without_curves():
        yield


@pytest.mark.parametrize("case", ON_A_GPU)
def test_a_run_resumes_exactly_and_moves_between_devices(tmp_path, case):
    benchmark, flags = ON_A_GPU[case]
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    whole = train(tmp_path / "whole", *flags, *CUDA, "--iterations", 4, benchmark=benchmark)
    assert torch.cuda.max_memory_allocated() > before
    halves = train(tmp_path / "halves", *flags, *CUDA, benchmark=benchmark)
    assert metarl("resume", halves, "--iterations", 4, *CUDA) == 0
    assert outcome(halves) == outcome(whole)

    assert metarl("resume", halves, "--iterations", 5) == 0
    assert metarl("resume", halves, "--iterations", 6, *CUDA) == 0
    assert metarl("evaluate", halves, "--goals", 2) == 0
    assert not any(weight.is_cuda for weight in load_run(halves).policy.parameters())


@pytest.mark.parametrize("case", sorted(ON_A_GPU.keys() - DRAW_ON_THE_DEVICE))
def test_an_update_is_that_of_the_cpu(tmp_path, case):
    benchmark, flags = ON_A_GPU[case]
    runs = [
        train(tmp_path / device, *flags, "--iterations", 1, "--device", device, benchmark=benchmark)
        for device in ("cpu", "cuda")
    ]
    on_cpu, on_gpu = (get_flat_params_from(load_run(run).policy) for run in runs)
    step = on_cpu - get_flat_params_from(load_run(runs[0], untrained=True).policy)
    # As a whole, since Adam gives a full step to a weight whose gradient is mere rounding.
    assert (on_gpu - on_cpu).norm() <= 0.05 * step.norm()
    assert read_rows(runs[0])[0].keys() == read_rows(runs[1])[0].keys()
