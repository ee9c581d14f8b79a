"""Runs and decisions on disk."""
