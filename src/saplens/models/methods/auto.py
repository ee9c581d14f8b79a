"""Three methods that err in different ways, and their blend."""

from sklearn.pipeline import Pipeline

from saplens.models.estimators.blend import BlendClassifier, BlendRegressor
from saplens.models.estimators.weighted import Weighted
from saplens.models.methods import linear, trees
from saplens.models.methods.method import Steps
from saplens.models.problem import Problem


def auto(problem: Problem) -> Steps:
    built = {}
    if not problem.has_many_classes:  # boosting grows a tree per class in every round
        built["boosting"] = _patient_boosting(problem)
    if problem.classifies:
        built["logistic"] = linear.logistic(problem)
    else:
        built["ridge"] = linear.ridge(problem)
    built["forest"] = trees.forest(problem)
    blend = (BlendClassifier if problem.classifies else BlendRegressor)(
        [(name, Pipeline(steps)) for name, steps in built.items()],
        problem.inner_folds(5 if len(problem.examples) > 5000 else 3),
        seconds=problem.recipe.budget / (problem.recipe.folds + 1),
        weights=problem.recipe.class_weights,
    )
    return [("model", blend)]


def _patient_boosting(problem: Problem) -> Steps:
    """Smaller steps on half the columns: slower than the plain method, and a little better."""
    if trees.can_stop_early(problem):
        steps = trees.boosting(problem, trees=500, rate=0.05)
    else:
        steps = trees.boosting(problem, trees=150, rate=0.05, leaves=8)
    model = steps[-1][1]
    model = model.estimator if isinstance(model, Weighted) else model
    model.set_params(max_features=0.5, n_iter_no_change=20)
    return steps
