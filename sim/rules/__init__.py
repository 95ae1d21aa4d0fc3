"""The built-in plug-ins: trust rules, relay rules, belief rules and networks."""
