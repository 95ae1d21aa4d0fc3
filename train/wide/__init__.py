"""The wide training distribution, which covers the prompts of simulations and audits."""
