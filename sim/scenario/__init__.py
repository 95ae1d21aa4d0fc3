"""From a scenario file to validated `Scenario` objects, one for each condition."""
