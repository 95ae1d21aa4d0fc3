"""The echo study: how many independent observations a repeated one is worth to a system."""
