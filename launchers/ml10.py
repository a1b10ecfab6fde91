"""SG-MRL on Meta-World ML10. `metarl train ml10` does the same."""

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


def main(seed: int = 1, iterations: int = 210) -> None:
    @wrap_experiment(name=f"ml10/sgmrl/seed-{seed}")
    def experiment(ctxt: ExperimentContext) -> None:
        set_seed(seed)
        env = make_family("ml10", seed=seed)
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
        evaluator = MetaEvaluator(
            evaluate_every=30, test_goals=2, final_test_goals=20, adaptation_episodes=10
        )
        runner = LocalRunner(ctxt)
        runner.setup(algo, env, evaluator)
        runner.train(n_epochs=iterations)

    experiment()


if __name__ == "__main__":
    tyro.cli(main)
