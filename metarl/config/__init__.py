"""A run's one config: resolving it, its presets and migrations, and the objects that it builds."""
