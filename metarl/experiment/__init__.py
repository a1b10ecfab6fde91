"""Running an experiment: settings in, a run folder out."""
