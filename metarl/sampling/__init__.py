"""Rollouts, and three ways to map a function over tasks: here, in workers, on Ray."""
