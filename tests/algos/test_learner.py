import torch

from metarl import MetaEvaluator, make_family
from metarl.parameters import flatten
from metarl.sampling.mapper import InProcessMapper
from tests.algos.toys import make_algo, sample

CORNERS = make_family("corners", max_episode_length=12, revision=1)
TASK = CORNERS.as_task("top-left")


def test_cut_training_episodes_are_the_start_of_whole_ones():
    cut, whole, uncut = (
        sample(make_algo("sgmrl", CORNERS, train_episode_length=length), CORNERS)[0].phases
        for length in (5, None, 99)
    )
    assert [phase.episodes.lengths.tolist() for phase in cut] == [[5] * 6] * 2
    assert torch.equal(uncut[-1].episodes.actions, whole[-1].episodes.actions)
    first, full = cut[0].episodes, whole[0].episodes
    assert torch.equal(first.pad(first.rewards), full.pad(full.rewards)[:, :5])
    # The first rewards are mostly zero, so they alone would agree on any path.
    assert torch.equal(first.pad(first.observations.T), full.pad(full.observations.T)[..., :5])
    assert not first.terminated.any()


def test_a_meta_test_runs_whole_episodes_however_training_cuts_them():
    def returns(length):
        algo = make_algo("maml", CORNERS, train_episode_length=length)
        result = MetaEvaluator().evaluate(algo, InProcessMapper(CORNERS), [TASK] * 3, (0,))
        return [result.returns(step).tolist() for step in (0, 1)]

    assert returns(2) == returns(None)


def test_only_steps_beyond_those_of_training_are_scaled():
    def moves(scale):
        algo = make_algo("maml", CORNERS, double=True, inner_steps=2)
        evaluator = MetaEvaluator(extra_step_scale=scale, adaptation_episodes=20)
        phases = algo.task_sample(evaluator.trial_runner(algo, 3)(CORNERS, TASK, (0,))).phases
        return torch.stack([flatten(list(p.parameters.values())) for p in phases]).diff(dim=0)

    full, quartered = moves(1.0), moves(0.25)
    assert (full.norm(dim=1) > 1e-4).all()
    assert torch.equal(quartered[:2], full[:2])
    torch.testing.assert_close(quartered[2], full[2] / 4, rtol=1e-9, atol=1e-14)
