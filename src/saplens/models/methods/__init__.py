"""The methods: how each is built, and the registry that lists them."""
