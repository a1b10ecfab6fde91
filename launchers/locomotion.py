"""SG-MRL on locomotion, with the settings of `metarl train cheetah-dir`."""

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


def main(benchmark: str = "cheetah-dir", seed: int = 1, iterations: int = 50) -> None:
    @wrap_experiment(name=f"{benchmark}/sgmrl/seed-{seed}")
    def experiment(ctxt: ExperimentContext) -> None:
        set_seed(seed)
        env = make_family(benchmark)
        policy = GaussianMLPPolicy(env.spec, hidden_sizes=(64, 64), normalize_observations=True)
        algo = SGMRL(
            policy,
            meta_batch_size=4,
            episodes_per_task=10,
            inner_lr=1.0,
            discount=0.9,
            correction_weight=0.1,
            correction_ratios="linear",
            max_kl=0.05,
            cg_steps=6,
            fisher_subsample=0.2,
        )
        evaluator = MetaEvaluator(evaluate_every=20, test_goals=4, final_test_goals=20)
        runner = LocalRunner(ctxt)
        runner.setup(algo, env, evaluator)
        runner.train(n_epochs=iterations)

    experiment()


if __name__ == "__main__":
    tyro.cli(main)
