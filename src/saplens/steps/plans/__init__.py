"""saplens.toml: what to profile and when, and the steps that carry it out."""
