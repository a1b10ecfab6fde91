import gymnasium
import metaworld
import numpy as np
import pytest
import torch
from metaworld.evaluation import metalearning_evaluation

from metarl import MetaWorldAgent, UsageError, load_run
from metarl.algos.gradient.agent import sample_from
from metarl.envs.metaworld import to_stock_task
from metarl.sampling.rollout import rollout
from tests.analysis.examples import train

CLASSES = "--env-args train=reach test=reach,door-close --adaptation-episodes 4"


def their_evaluation(run, agent, episodes, **options):
    def make_env(task):
        # What `make_ml_envs` builds, without its seconds of drawing goals.
        env_class, tasks = metaworld.ALL_V3_ENVIRONMENTS[task.name], [to_stock_task(task)]
        return metaworld._init_each_env(env_class, tasks, 1, max_episode_steps=6, **options)

    envs = gymnasium.vector.SyncVectorEnv(
        [lambda task=task: make_env(task) for task in run.tasks()],
        autoreset_mode=gymnasium.vector.AutoresetMode.SAME_STEP,
    )
    try:
        sizes = {"num_evals": 1, "adaptation_episodes": episodes, "evaluation_episodes": 1}
        return metalearning_evaluation(agent, envs, **sizes)
    finally:
        envs.close()


@pytest.mark.parametrize("algo", ["sgmrl", "rl2", "rl2 --policy transformer", "varibad"])
def test_its_figures_on_stock_environments_are_those_of_evaluate(algo, tmp_path):
    run = load_run(train(tmp_path / "run", "ml10", f"{CLASSES} --algo {algo} --tries 4"))
    before, after = run.evaluate(goals=1, workers=1)["steps"]
    found = their_evaluation(run, MetaWorldAgent(run), 4, recurrent_info_in_obs=True)
    assert found[:2] == pytest.approx((after["success_rate"], after["average_return"]), rel=1e-5)
    assert found[1] != pytest.approx(before["average_return"], rel=1e-4)
    with pytest.raises(UsageError, match="recurrent_info_in_obs=True"):
        MetaWorldAgent(run).eval_action(np.zeros((1, 39)))


def test_its_gradient_step_is_the_librarys_on_the_same_episodes(tmp_path):
    flags = "--learn-inner-lr --adaptation-episodes 3 --train-episode-length 4"
    run = load_run(train(tmp_path / "run", "ml1-reach", flags))
    agent, (task,) = MetaWorldAgent(run), run.tasks()
    their_evaluation(run, agent, 3)
    (learner,) = agent.learners
    batch = learner.phases[0].episodes
    assert batch.lengths.tolist() == [4] * 3 and batch.actions.abs().max() > 1

    replayed = run.algo.agent()
    actions = iter(batch.actions.view(3, 4, 4).transpose(0, 1).numpy())
    replayed.actor = lambda deterministic: lambda observations, rng: next(actions)
    ours = rollout(run.family, task, (0,), policy=replayed, episodes=3, cut_at=4)
    expected = sample_from(run.algo.learner, lambda *_: ours, 1).phases[-1].parameters
    torch.testing.assert_close(learner.parameters, expected, rtol=0, atol=1e-4)
    assert not torch.equal(learner.policy.head.weight, run.policy.head.weight)
