"""SG-MRL on random tabular MDPs. `metarl train tabular` does the same."""

import tyro

from metarl import (
    SGMRL,
    CategoricalMLPPolicy,
    ExperimentContext,
    LocalRunner,
    MetaEvaluator,
    make_family,
    set_seed,
    wrap_experiment,
)


def main(seed: int = 1, iterations: int = 60) -> None:
    @wrap_experiment(name=f"tabular/sgmrl/seed-{seed}")
    def experiment(ctxt: ExperimentContext) -> None:
        set_seed(seed)
        env = make_family("tabular")
        policy = CategoricalMLPPolicy(env.spec, hidden_sizes=())
        algo = SGMRL(
            policy,
            episodes_per_task=10,
            inner_lr=8.0,
            max_kl=0.02,
            initial_kl_weight=1.0,
            outer_lr=0.03,  # used if you choose another meta_optimizer than TRPO
        )
        evaluator = MetaEvaluator(evaluate_every=20, final_test_goals=1000, test_episodes=10)
        runner = LocalRunner(ctxt)
        runner.setup(algo, env, evaluator)
        runner.train(n_epochs=iterations)

    experiment()


if __name__ == "__main__":
    tyro.cli(main)
