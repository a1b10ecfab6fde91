"""Gradient-based meta-reinforcement learning."""
