"""Prefect flows: thin tasks over the steps."""
