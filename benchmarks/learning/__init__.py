"""The training runs behind `results/`, and the tuning behind the presets."""
