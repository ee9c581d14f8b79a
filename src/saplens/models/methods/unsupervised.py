"""Methods without a target."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field, PositiveInt
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, LatentDirichletAllocation
from sklearn.ensemble import IsolationForest

from saplens.models.encoding import Needs, scaler
from saplens.models.estimators.outlying import Remoteness
from saplens.models.estimators.transformers import Terms
from saplens.models.methods.method import Steps, steps_of
from saplens.models.problem import Problem
from saplens.models.recipe import Scaling

Several = Annotated[int, Field(ge=2, le=100)]
Start = Literal["k-means++", "random"]

VOCABULARY = 5000


def k_means(
    problem: Problem, *, k: Several | None = None, most: Several = 10, start: Start = "k-means++"
) -> Steps:
    """Without `k`, the task tries each number up to `most`."""
    return steps_of(problem, Needs(), _k_means(problem, k or most, start))


def svd(problem: Problem, *, components: PositiveInt | None = None) -> Steps:
    return steps_of(problem, Needs(), PCA(components, svd_solver="full"))


def lda(problem: Problem, *, k: Several = 5) -> Steps:
    model = LatentDirichletAllocation(k, max_iter=20, random_state=problem.seed)
    return [("encode", _words(problem, weighted=False)), ("model", model)]


def text_clusters(
    problem: Problem, *, k: Several | None = None, most: Several = 10, start: Start = "k-means++"
) -> Steps:
    model = _k_means(problem, k or most, start)
    return [("encode", _words(problem, weighted=True)), ("model", model)]


def remoteness(problem: Problem, *, neighbours: PositiveInt = 10, top: PositiveInt = 100) -> Steps:
    return steps_of(problem, Needs(), Remoteness(neighbours, problem.seed))


def isolation(problem: Problem, *, trees: PositiveInt = 200, top: PositiveInt = 100) -> Steps:
    return steps_of(
        problem, Needs(), IsolationForest(n_estimators=trees, random_state=problem.seed)
    )


def scaling(name: Scaling) -> Callable[[Problem], Steps]:
    return lambda problem: [("model", scaler(name))]


def figures(problem: Problem) -> Steps:
    return []


def _k_means(problem: Problem, k: int, start: Start) -> KMeans:
    return KMeans(k, init=start, n_init=10, random_state=problem.seed)


def _words(problem: Problem, weighted: bool) -> ColumnTransformer:
    texts = [each.name for each in problem.inputs]
    return ColumnTransformer([("words", Terms(VOCABULARY, weighted), texts)], sparse_threshold=1)
