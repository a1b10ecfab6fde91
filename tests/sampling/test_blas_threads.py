from functools import partial

import torch
from threadpoolctl import threadpool_limits

from metarl import GaussianMLPPolicy, make_family
from metarl.sampling.mapper import Job
from metarl.sampling.rollout import rollout


def test_samples_do_not_depend_on_numpys_threads():
    family = make_family("navigation")
    policy = GaussianMLPPolicy(family.spec, hidden_sizes=(256, 256))
    job = Job(partial(rollout, policy=policy, episodes=20), family.as_task((0.3, 0.3)), (0,))

    def actions(threads):
        with threadpool_limits(threads, user_api="blas"):
            return job.run(family).actions

    assert torch.equal(actions(1), actions(2))
