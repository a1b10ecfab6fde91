"""SG-MRL on the corners exploration task. `metarl train corners` does the same."""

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


def main(seed: int = 1, iterations: int = 40) -> None:
    @wrap_experiment(name=f"corners/sgmrl/seed-{seed}")
    def experiment(ctxt: ExperimentContext) -> None:
        set_seed(seed)
        env = make_family("corners")
        policy = GaussianMLPPolicy(env.spec, hidden_sizes=(32, 32))
        algo = SGMRL(
            policy,
            meta_batch_size=12,
            inner_lr=0.2,
            correction_weight=0.3,
            correction_ratios="linear",
            max_kl=0.02,
            initial_kl_weight=1.0,
            fisher_subsample=0.1,
            outer_lr=0.003,  # used if you choose another meta_optimizer than TRPO
        )
        evaluator = MetaEvaluator(evaluate_every=20, final_test_goals=25)
        runner = LocalRunner(ctxt)
        runner.setup(algo, env, evaluator)
        runner.train(n_epochs=iterations)

    experiment()


if __name__ == "__main__":
    tyro.cli(main)
