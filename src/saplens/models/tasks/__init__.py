"""Each task: how it learns from a problem, and what it says of new rows."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
from sklearn.pipeline import Pipeline

from saplens.models.problem import Learned, Problem
from saplens.models.recipe import Role, Task
from saplens.models.tasks import (
    clusters,
    components,
    outliers,
    scaling,
    statistics,
    supervised,
    topics,
)

NUMBERS: tuple[Role, ...] = ("number", "number or code")
VALUES: tuple[Role, ...] = (*NUMBERS, "code", "date", "time")


@dataclass(frozen=True)
class Handling:
    learn: Callable[[Problem], Learned]
    predict: Callable[[Pipeline, pd.DataFrame], pd.DataFrame] | None
    roles: tuple[Role, ...]  # of the fields that it takes without being asked


TASKS: dict[Task, Handling] = {
    "classify": Handling(supervised.learn, supervised.classes, (*VALUES, "text")),
    "regress": Handling(supervised.learn, supervised.values, (*VALUES, "text")),
    "cluster": Handling(clusters.learn, clusters.predict, VALUES),
    "pca": Handling(components.learn, components.predict, NUMBERS),
    "topics": Handling(topics.learn, topics.predict, ("text",)),
    "outliers": Handling(outliers.learn, outliers.predict, VALUES),
    "scale": Handling(scaling.learn, scaling.predict, NUMBERS),
    "statistics": Handling(statistics.learn, None, (*NUMBERS, "code")),
}
