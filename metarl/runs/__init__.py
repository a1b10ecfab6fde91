"""Runs and their folders: the runner, sweeps, checkpoints and logs."""
