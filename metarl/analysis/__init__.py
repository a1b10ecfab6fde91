"""Plots, tables, videos and gradient diagnostics."""
