"""Support vector machines and nearest neighbours."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC

from saplens.errors import SaplensError
from saplens.models.encoding import Needs, equality_encoder
from saplens.models.methods.method import Steps, steps_of, with_class_weights
from saplens.models.problem import Problem

Kernel = Literal["rbf", "poly", "sigmoid", "linear"]
Distance = Literal["euclidean", "manhattan", "chebyshev", "minkowski", "hamming"]

MOST_ITERATIONS = 2_000_000  # libsvm has no limit of its own, and unscaled amounts never converge


def linear_svm(problem: Problem, *, c: PositiveFloat = 1.0) -> Steps:
    return svm(problem, kernel="linear", c=c)


def svm(
    problem: Problem,
    *,
    kernel: Kernel = "rbf",
    c: PositiveFloat = 1.0,
    gamma: PositiveFloat | None = None,
    degree: PositiveInt = 3,
) -> Steps:
    if problem.has_many_classes:
        raise SaplensError(
            f"An SVM is trained for each pair of the {len(problem.classes)} classes, which takes "
            "too long. Use logistic, forest or auto."
        )
    model = SVC(C=c, kernel=kernel, gamma=gamma or "scale", degree=degree, break_ties=True)
    return steps_of(problem, Needs(), model.set_params(max_iter=MOST_ITERATIONS))


def knn(
    problem: Problem,
    *,
    k: PositiveInt | None = None,
    distance: Distance = "euclidean",
    order: Annotated[float, Field(gt=0)] | None = None,
) -> Steps:
    if order and distance not in ("euclidean", "minkowski"):
        raise SaplensError(f"An order belongs to the minkowski distance, not to {distance}.")
    if k and k > len(problem.examples) // 2:
        raise SaplensError(f"k can be at most half of the {len(problem.examples):,} rows.")
    kind = KNeighborsClassifier if problem.classifies else KNeighborsRegressor
    model = kind(
        k or max(1, min(15, len(problem.examples) // 12)),
        algorithm="brute",  # trees don't help with dozens of columns
        metric="minkowski" if order else distance,
        p=order or 2,
    )
    if distance == "hamming":
        return [
            ("encode", equality_encoder(problem)),
            ("model", with_class_weights(model, problem)),
        ]
    return steps_of(problem, Needs(), model)
