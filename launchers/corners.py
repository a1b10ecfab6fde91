"""SG-MRL on corners, momentum or semicircle. Copy it and change it."""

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
def sgmrl_corners(ctxt, benchmark="corners", seed=1, iterations=None):
    set_seed(seed)
    env = make_family(benchmark)
    # A keyword replaces the preset's value, as in preset_for(SGMRL, benchmark, max_kl=0.05).
    policy = GaussianMLPPolicy(env.spec, **preset_for(GaussianMLPPolicy, benchmark))
    algo = SGMRL(policy, **preset_for(SGMRL, benchmark))
    runner = LocalRunner(ctxt)
    runner.setup(algo, env, MetaEvaluator(**preset_for(MetaEvaluator, benchmark)))
    return runner.train(n_epochs=iterations)  # None is the preset's number


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--benchmark")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--iterations", type=int)
    sgmrl_corners(**vars(parser.parse_args()))
