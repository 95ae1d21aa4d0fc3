"""Sources, humans and models as Mesa agents. A user's subclass usually overrides `step`."""
