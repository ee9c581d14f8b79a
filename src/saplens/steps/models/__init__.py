"""The steps that train models and predict with them."""

from saplens.steps.models.folders import run_model

__all__ = ["run_model"]
