"""Meta-World's v2 rewards as functions from a `Trace` to (K, T) rewards and successes.

The formulas keep Meta-World's oddities, since other rewards would make another benchmark.
"""
