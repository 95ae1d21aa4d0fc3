"""Endpoints: the numbers that summarise one finished episode. docs/methods.md defines them."""
