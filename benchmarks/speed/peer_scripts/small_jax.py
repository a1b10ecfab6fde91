"""MAML-TRPO on `corners` or `navigation` as one compiled JAX function. JAX is no dependency.

It prints the seconds of the first iteration, which compiles, and the mean of the others. It has the
preset's network, batches, baseline, CG steps and line search. It leaves out early endings, rates
that set themselves, checks, logs and checkpoints, so it is a floor and no full implementation.
"""

import json
import sys
import time
from itertools import pairwise
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

C = SimpleNamespace(**json.loads(sys.argv[1]))
IS_CORNERS, HORIZON = C.benchmark == "corners", 100
TASKS, EPISODES, EVERY = C.meta_batch_size, C.episodes_per_task, round(1 / C.fisher_subsample)
TIMES = np.arange(HORIZON, dtype=np.float32)


def first_weights():
    rng, sizes = np.random.default_rng(0), [2, *C.hidden_sizes, 2]
    layers = [(rng.normal(0, n**-0.5, (n, m)), np.zeros(m)) for n, m in pairwise(sizes)]
    layers[-1] = (0.1 * layers[-1][0], layers[-1][1])
    return ravel_pytree((layers, np.full(2, np.log(C.init_std))))


THETA, unravel = first_weights()


def policy(weights, states):
    (*hidden, (head, head_bias)), log_std = weights
    for weight, bias in hidden:
        states = getattr(jax.nn, C.activation)(states @ weight + bias)
    return states @ head + head_bias, log_std


def log_probs(weights, batch):
    mean, log_std = policy(weights, batch[0])
    return (-0.5 * ((batch[1] - mean) / jnp.exp(log_std)) ** 2 - log_std).sum(-1)


def discounted(values, factor):
    return values @ np.tril(factor ** np.abs(TIMES[:, None] - TIMES))


def advantages(states, rewards):
    times = jnp.broadcast_to(TIMES[:, None] / HORIZON, (*rewards.shape, 1))
    features = jnp.concatenate([states, states**2, times ** np.arange(4)], -1).reshape(-1, 8)
    moments = features.T @ discounted(rewards, C.discount).ravel()
    fit = features @ jnp.linalg.solve(features.T @ features + 1e-3 * np.eye(8), moments)
    values = fit.reshape(rewards.shape)
    errors = rewards + C.discount * jnp.pad(values[:, 1:], [(0, 0), (0, 1)]) - values
    estimates = discounted(errors, C.discount * C.gae_lambda).ravel()
    return (estimates - estimates.mean()) / (estimates.std() + 1e-8)


def rollout(weights, goal, key):
    def step(state, noise):
        mean, log_std = policy(weights, state)
        action = mean + jnp.exp(log_std) * noise
        after = state + (0.02 * action.clip(-10, 10) if IS_CORNERS else 0.1 * action.clip(-1, 1))
        reward = -jnp.linalg.norm(after - goal, axis=-1)
        if IS_CORNERS:
            is_paid = (after * goal >= 0).all(-1) & (jnp.abs(after).sum(-1) >= 0.5)
            reward = is_paid * (reward + jnp.linalg.norm(state - goal, axis=-1))
        return after, (state, action, reward)

    start, noise = jax.random.split(key)
    first = IS_CORNERS * jax.random.uniform(start, (EPISODES, 2), minval=-0.2, maxval=0.2)
    steps = jax.lax.scan(step, first, jax.random.normal(noise, (HORIZON, EPISODES, 2)))[1]
    states, actions, rewards = (jnp.swapaxes(x, 0, 1) for x in steps)
    return states.reshape(-1, 2), actions.reshape(-1, 2), advantages(states, rewards)


def adapt(theta, batches):
    def step(batch):
        weights = unravel(theta)
        gradient = jax.grad(lambda w: (log_probs(w, batch) * batch[2]).mean())(weights)
        return jax.tree.map(lambda w, g: w + 0.1 * g, weights, gradient)

    return jax.vmap(step)(batches)


def coordinates(weights, states, log_std):
    """In which the KL is about half a squared distance, for each task."""
    means, own = jax.vmap(policy)(weights, states)
    scaled = means / jnp.exp(log_std)[:, None] / (TASKS * means.shape[1]) ** 0.5
    return jnp.concatenate([scaled.ravel(), own.ravel() * (2 / TASKS) ** 0.5])


@jax.jit
def iterate(theta, key):
    keys = jax.random.split(key, (3, TASKS))
    goals = jax.random.uniform(keys[0, 0], (TASKS, 2)) - 0.5
    goals = 2 * jnp.sign(goals) if IS_CORNERS else goals
    inner = jax.vmap(rollout, (None, 0, 0))(unravel(theta), goals, keys[1])
    adapted, pull_back = jax.vjp(lambda theta: adapt(theta, inner), theta)
    outer = jax.vmap(rollout)(adapted, goals, keys[2])
    drawn, to_weights = jax.vjp(lambda weights: jax.vmap(log_probs)(weights, outer), adapted)
    (gradient,) = pull_back(*to_weights(outer[2] / outer[2].size))

    few_inner, few_states = [x[:, ::EVERY] for x in inner], outer[0][:, ::EVERY]
    forward = jax.linearize(
        lambda theta: coordinates(adapt(theta, few_inner), few_states, adapted[1]), theta
    )[1]
    backward = jax.linear_transpose(forward, theta)

    def fisher(vector):
        return backward(forward(vector))[0] + 1e-5 * vector

    direction = jax.scipy.sparse.linalg.cg(fisher, gradient, maxiter=C.cg_steps, tol=0)[0]
    step = direction * (2 * C.max_kl / (direction @ fisher(direction))) ** 0.5
    start = coordinates(adapted, outer[0], adapted[1])

    def is_refused(factor):
        weights = adapt(theta + factor * step, inner)
        gain = (jnp.exp(jax.vmap(log_probs)(weights, outer) - drawn) * outer[2]).mean()
        kl = ((coordinates(weights, outer[0], adapted[1]) - start) ** 2).sum() / 2
        return (factor > 0.8**15) & ~((gain > 0) & (kl <= C.max_kl))

    return theta + step * jax.lax.while_loop(is_refused, lambda factor: 0.8 * factor, 1.0)


if __name__ == "__main__":
    theta, stamps = THETA, [time.perf_counter()]
    for iteration in range(C.iterations):
        theta = iterate(theta, jax.random.key(iteration)).block_until_ready()
        stamps.append(time.perf_counter())
    assert jnp.isfinite(theta).all()
    print(stamps[1] - stamps[0], (stamps[-1] - stamps[1]) / (C.iterations - 1))
