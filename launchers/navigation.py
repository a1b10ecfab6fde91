"""SG-MRL on 2D navigation. Copy it and change it."""

import argparse

from metarl import (
    SGMRL,
    GaussianMLPPolicy,
    LocalRunner,
    MetaEvaluator,
    make_family,
    preset_for,
    set_seed,
    wrap_experiment,
)


@wrap_experiment
def sgmrl_navigation(ctxt, seed=1, iterations=None):
    set_seed(seed)
    env = make_family("navigation")
    # A keyword replaces the preset's value, as in preset_for(SGMRL, "navigation", inner_steps=2).
    policy = GaussianMLPPolicy(env.spec, **preset_for(GaussianMLPPolicy, "navigation"))
    algo = SGMRL(policy, **preset_for(SGMRL, "navigation"))
    runner = LocalRunner(ctxt)
    runner.setup(algo, env, MetaEvaluator(**preset_for(MetaEvaluator, "navigation")))
    return runner.train(n_epochs=iterations)  # None is the preset's number


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--iterations", type=int)
    sgmrl_navigation(**vars(parser.parse_args()))
