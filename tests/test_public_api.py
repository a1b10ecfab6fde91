"""What is public works and is named."""

import ast
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import metarl
from tests.algos.toys import Sides, sample

ROOT = Path(__file__).parents[1]


def test_the_hooks_of_a_subclass_are_called():
    class Hooked(metarl.MAML):
        defaults = metarl.MAML.defaults | {"inner_lr": 0.25}
        inner_objective = staticmethod(lambda log_probs, phase: 0 * log_probs.sum())

        def annotate(self, sample):
            return replace(sample, credits=torch.tensor([7.0]))

        def corrections(self, samples):
            return [lambda predictions, phases, s=s: s.credits[0] for s in samples]

    algo = Hooked(metarl.GaussianMLPPolicy(Sides().spec), meta_batch_size=2)
    columns = algo.train_once(sample(algo, Sides()))
    assert (algo.learner.inner_lr, columns["InnerKL"]) == (0.25, 0)
    assert columns["GaussianMLPPolicy/LossBefore"] == pytest.approx(-7, abs=1e-5)


def test_every_export_is_visible_to_type_checkers_and_in_the_reference():
    stub = ast.parse((ROOT / "metarl/__init__.pyi").read_text())
    typed = {a.asname for node in stub.body if isinstance(node, ast.ImportFrom) for a in node.names}
    assert typed == set(metarl.__all__) and all(getattr(metarl, name) for name in typed)
    assert typed - set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text("utf-8"))) == set()


def test_help_and_version_need_no_torch():
    script = "import sys; sys.modules['torch'] = None; from metarl.cli import main; main()"
    for flag, text in (("--help", "sweep"), ("--version", f"metarl {metarl.__version__}")):
        assert text in subprocess.check_output([sys.executable, "-c", script, flag], text=True)
    assert f"version: {metarl.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
