"""A decision tree, and the ensembles made of trees."""

from dataclasses import replace
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from saplens.errors import SaplensError, install_extra
from saplens.models.encoding import Needs, few_valued
from saplens.models.estimators.pruning import PrunedClassifier, PrunedRegressor
from saplens.models.estimators.weighted import Weighted
from saplens.models.methods.method import Steps, steps_of
from saplens.models.problem import Problem

TREES = Needs("none", missing=True, possible_codes=True)
ROWS_PER_TREE = 15_000
CELLS_PER_ENSEMBLE = 10_000_000  # every leaf holds a share per class
ROWS_TO_SPARE = 2000  # with more, a tenth can be held back to tell when boosting should stop


def tree(
    problem: Problem,
    *,
    depth: PositiveInt | None = 6,
    leaf: PositiveInt = 5,
    pruning: NonNegativeFloat | None = None,
) -> Steps:
    model = _tree(problem).set_params(max_depth=depth, min_samples_leaf=leaf)
    if pruning is None:
        pruned = PrunedClassifier if problem.classifies else PrunedRegressor
        model = pruned(model, problem.inner_folds(3))
    else:
        model.set_params(ccp_alpha=pruning)
    return steps_of(problem, replace(TREES, possible_codes=False), model)


def bagging(problem: Problem, *, trees: PositiveInt = 50, leaf: PositiveInt = 1) -> Steps:
    """A forest whose trees may split on any column is bagging."""
    return _ensemble(problem, trees, min_samples_leaf=leaf, max_features=None)


def forest(
    problem: Problem,
    *,
    trees: PositiveInt = 150,
    leaf: PositiveInt = 2,
    depth: PositiveInt | None = None,
) -> Steps:
    columns = "sqrt" if problem.classifies else 1 / 3
    return _ensemble(problem, trees, min_samples_leaf=leaf, max_depth=depth, max_features=columns)


def adaboost(
    problem: Problem, *, trees: PositiveInt = 100, rate: PositiveFloat = 0.5, depth: PositiveInt = 2
) -> Steps:
    kind = ensemble.AdaBoostClassifier if problem.classifies else ensemble.AdaBoostRegressor
    weak = _tree(problem).set_params(max_depth=depth)
    model = kind(weak, n_estimators=trees, learning_rate=rate, random_state=problem.seed)
    return steps_of(problem, replace(TREES, missing=False), model)


def boosting(
    problem: Problem,
    *,
    trees: PositiveInt = 50,
    rate: PositiveFloat = 0.2,
    leaves: PositiveInt = 31,
) -> Steps:
    kind = ensemble.HistGradientBoostingRegressor
    if problem.classifies:
        kind = ensemble.HistGradientBoostingClassifier
    rows, codes = len(problem.examples), len(few_valued(problem))
    model = kind(
        max_iter=trees,
        learning_rate=rate,
        max_leaf_nodes=max(leaves, 2),
        min_samples_leaf=max(1, min(20, rows // 20)),
        l2_regularization=1.0,  # without it, a rare class's leaves grow without bound
        categorical_features=list(range(codes)) or None,
        early_stopping=can_stop_early(problem),
        random_state=problem.seed,
    )
    return steps_of(problem, replace(TREES, codes="numbered"), model)


def xgboost(
    problem: Problem, *, trees: PositiveInt = 200, rate: PositiveFloat = 0.1, depth: PositiveInt = 5
) -> Steps:
    try:
        from xgboost import XGBClassifier, XGBRegressor
    except ImportError:
        raise SaplensError(f"XGBoost is an extra. {install_extra('xgboost')}") from None
    kind = XGBClassifier if problem.classifies else XGBRegressor
    model = kind(n_estimators=trees, learning_rate=rate, max_depth=depth, random_state=problem.seed)
    if problem.classifies:
        return steps_of(problem, TREES, Weighted(model, problem.recipe.class_weights))
    return steps_of(problem, TREES, model)


def can_stop_early(problem: Problem) -> bool:
    """The rows held back are drawn by class, so that every class needs several."""
    has_rare_class = problem.classifies and problem.class_sizes.min() < 25
    return len(problem.examples) >= ROWS_TO_SPARE and not has_rare_class


def _tree(problem: Problem) -> Any:
    kind = DecisionTreeClassifier if problem.classifies else DecisionTreeRegressor
    return kind(random_state=problem.seed)


def _ensemble(problem: Problem, trees: int, **settings: Any) -> Steps:
    kind = ensemble.RandomForestClassifier if problem.classifies else ensemble.RandomForestRegressor
    model = kind(trees, random_state=problem.seed, **settings)
    if len(problem.examples) > ROWS_PER_TREE:
        model.set_params(max_samples=ROWS_PER_TREE / len(problem.examples))
    if problem.has_many_classes:
        model.set_params(max_leaf_nodes=max(2, CELLS_PER_ENSEMBLE // trees // len(problem.classes)))
    return steps_of(problem, TREES, model)
