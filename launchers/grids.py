"""VariBAD on gridworld, dark-room or semicircle. Copy it and change it."""

import argparse

from metarl import (
    BeliefPolicy,
    LocalRunner,
    MetaEvaluator,
    VariBAD,
    make_family,
    preset_for,
    set_seed,
    wrap_experiment,
)


@wrap_experiment
def varibad_grids(ctxt, benchmark="gridworld", seed=1, iterations=None):
    set_seed(seed)
    env = make_family(benchmark)
    # A keyword replaces the preset's value, as in preset_for(VariBAD, benchmark, epochs=4).
    policy = BeliefPolicy(env.spec, **preset_for(BeliefPolicy, benchmark, VariBAD))
    algo = VariBAD(policy, **preset_for(VariBAD, benchmark))
    runner = LocalRunner(ctxt)
    runner.setup(algo, env, MetaEvaluator(**preset_for(MetaEvaluator, benchmark, VariBAD)))
    return runner.train(n_epochs=iterations)  # None is the preset's number


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--benchmark")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--iterations", type=int)
    varibad_grids(**vars(parser.parse_args()))
