"""SG-MRL on cheetah, ant or walker, -dir or -vel. `metarl train cheetah-dir` does the same."""

import tyro

from metarl import (
    SGMRL,
    ExperimentContext,
    GaussianMLPPolicy,
    LocalRunner,
    MetaEvaluator,
    make_family,
    set_seed,
    wrap_experiment,
)


def main(benchmark: str = "cheetah-dir", seed: int = 1, iterations: int = 100) -> None:
    @wrap_experiment(name=f"{benchmark}/sgmrl/seed-{seed}")
    def experiment(ctxt: ExperimentContext) -> None:
        set_seed(seed)
        env = make_family(benchmark)
        policy = GaussianMLPPolicy(env.spec, hidden_sizes=(64, 64), normalize_observations=True)
        algo = SGMRL(
            policy,
            episodes_per_task=10,
            correction_weight=0.1,
            correction_ratios="linear",
            max_kl=0.03,
            fisher_subsample=0.1,
        )
        evaluator = MetaEvaluator()
        runner = LocalRunner(ctxt)
        runner.setup(algo, env, evaluator)
        runner.train(n_epochs=iterations)

    experiment()


if __name__ == "__main__":
    tyro.cli(main)
