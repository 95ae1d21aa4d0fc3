"""Fixed studies of one scorer: the benchmark evaluation, and the weighting and echo studies."""
