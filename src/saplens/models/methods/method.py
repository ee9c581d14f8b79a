"""A method is a function that builds the steps after the preparation, and a few facts about it."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from saplens.errors import SaplensError, closest
from saplens.models.encoding import Needs, encoder
from saplens.models.estimators.pruning import PrunedClassifier, PrunedRegressor
from saplens.models.estimators.weighted import Weighted
from saplens.models.methods.spelling import PARAMETER_SYNONYMS, name_meant
from saplens.models.problem import Exhibit, Problem
from saplens.models.recipe import Setting, Task

Steps = list[tuple[str, Any]]

WRAPPERS = (FixedThresholdClassifier, Weighted, PrunedClassifier, PrunedRegressor)


@dataclass(frozen=True)
class Method:
    tasks: tuple[Task, ...]
    name: str
    text: str
    build: Callable[..., Steps]  # its keyword-only parameters are the method's
    dial: tuple[str, Sequence[Setting]] | None = None  # for the validation curve
    explain: Callable[[Pipeline, Problem], Iterable[Exhibit]] | None = None
    most_rows: int = 200_000  # to train on by default; fewer where time grows faster than rows

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        every = inspect.signature(self.build).parameters
        return {name: each for name, each in every.items() if each.kind is each.KEYWORD_ONLY}

    def parameter_meant(self, spelled: str) -> str | None:
        return name_meant(spelled, self.parameters, PARAMETER_SYNONYMS)

    def settings(self, given: dict[str, Setting]) -> dict[str, Any]:
        """Every parameter's value, in its own type."""
        known = self.parameters
        settings = {name: each.default for name, each in known.items()}
        for spelled, value in given.items():
            if not (name := self.parameter_meant(spelled)):
                raise SaplensError(
                    f"The method {self.name} has no parameter {spelled!r}."
                    f"{closest(spelled, known)} It takes: {', '.join(known) or 'none'}."
                )
            choice = value.lower() if isinstance(value, str) else value
            try:
                settings[name] = TypeAdapter(known[name].annotation).validate_python(choice)
            except ValidationError as error:
                advice = "; or ".join(fault["msg"].lower() for fault in error.errors())
                raise SaplensError(f"{name} cannot be {value!r}: {advice}.") from None
        return settings

    def pipeline(self, problem: Problem) -> Pipeline:
        steps = self.build(problem, **self.settings(problem.recipe.parameters))
        return Pipeline([("prepare", problem.preparation()), *steps])


def steps_of(problem: Problem, needs: Needs, model: Any) -> Steps:
    return [("encode", encoder(problem, needs)), ("model", with_class_weights(model, problem))]


def with_class_weights(model: Any, problem: Problem) -> Any:
    if problem.recipe.class_weights is None or isinstance(model, Weighted):
        return model
    if not has_fit_parameter(model, "sample_weight"):
        raise SaplensError(
            f"The method {problem.recipe.method} takes no class weights with these parameters. "
            "Leave them out, or choose another method."
        )
    return Weighted(model, problem.recipe.class_weights)


def core(pipeline: Pipeline) -> Any:
    """The fitted estimator itself, without its threshold and class weights."""
    model = pipeline["model"]
    while isinstance(model, WRAPPERS):
        model = model.estimator_
    return model
