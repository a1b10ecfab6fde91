"""SG-MRL on ML10, another of Meta-World's benchmarks, or any other. Copy it and change it."""

import argparse

from metarl import (
    SGMRL,
    CategoricalMLPPolicy,
    ExperimentContext,
    GaussianMLPPolicy,
    LocalRunner,
    MetaEvaluator,
    make_family,
    preset_for,
    set_seed,
    wrap_experiment,
)


def main(benchmark: str = "ml10", seed: int = 1, iterations: int | None = None) -> None:
    @wrap_experiment(name=f"{benchmark}/sgmrl/seed-{seed}")
    def experiment(ctxt: ExperimentContext) -> None:
        set_seed(seed)
        env = make_family(benchmark, seed=seed)
        network = CategoricalMLPPolicy if env.spec.discrete else GaussianMLPPolicy
        policy = network(env.spec, **preset_for(network, benchmark))
        algo = SGMRL(policy, **preset_for(SGMRL, benchmark))
        runner = LocalRunner(ctxt)
        runner.setup(algo, env, MetaEvaluator(**preset_for(MetaEvaluator, benchmark)))
        runner.train(n_epochs=iterations)  # None is the preset's number

    experiment()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--benchmark")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--iterations", type=int)
    main(**vars(parser.parse_args()))
