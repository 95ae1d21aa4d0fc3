"""From a validated `Scenario` to the world, agents and network of one run."""
