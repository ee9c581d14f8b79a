"""Prefect flows: thin tasks over the steps."""

from saplens.steps.plans.blocks import quiet_prefect

quiet_prefect()
