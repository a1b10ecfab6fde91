"""SG-MRL on one Meta-World class, with held-out goals. `metarl train ml1-reach` does the same."""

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


def main(benchmark: str = "ml1-reach", seed: int = 1, iterations: int = 30) -> None:
    @wrap_experiment(name=f"{benchmark}/sgmrl/seed-{seed}")
    def experiment(ctxt: ExperimentContext) -> None:
        set_seed(seed)
        env = make_family(benchmark, seed=seed)
        policy = GaussianMLPPolicy(env.spec, normalize_observations=True)
        algo = SGMRL(
            policy,
            meta_batch_size=10,
            episodes_per_task=10,
            train_episode_length=150,
            inner_lr=0.05,
            gae_lambda=0.93,
            correction_weight=0.1,
            correction_ratios="linear",
            max_kl=0.05,
            initial_kl_weight=1.0,
            fisher_subsample=0.1,
        )
        evaluator = MetaEvaluator(test_goals=2, final_test_goals=50, adaptation_episodes=10)
        runner = LocalRunner(ctxt)
        runner.setup(algo, env, evaluator)
        runner.train(n_epochs=iterations)

    experiment()


if __name__ == "__main__":
    tyro.cli(main)
