"""SG-MRL on 2D navigation. `metarl train navigation` does the same."""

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


def main(seed: int = 1, iterations: int = 100) -> None:
    @wrap_experiment(name=f"navigation/sgmrl/seed-{seed}")
    def experiment(ctxt: ExperimentContext) -> None:
        set_seed(seed)
        env = make_family("navigation")
        policy = GaussianMLPPolicy(env.spec, activation="relu", init_std=0.5)
        algo = SGMRL(
            policy,
            inner_lr=0.15,
            gae_lambda=0.85,
            correction_weight=0.1,
            correction_ratios="linear",
            max_kl=0.025,
            cg_steps=6,
            fisher_subsample=0.1,
        )
        evaluator = MetaEvaluator(evaluate_every=20, final_test_goals=100, extra_step_scale=0.4)
        runner = LocalRunner(ctxt)
        runner.setup(algo, env, evaluator)
        runner.train(n_epochs=iterations)

    experiment()


if __name__ == "__main__":
    tyro.cli(main)
