import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge

import saplens
from saplens import SaplensError


@pytest.mark.parametrize(
    ("name", "degree"), [("Norris", 1), ("Pontius", 2), ("Longley", 1), ("Wampler1", 5)]
)
def test_least_squares_has_nine_of_nists_digits(outside_data, tmp_path, name, degree):
    text = (outside_data / "nist" / f"{name}.dat").read_text()
    certified = np.array(re.findall(r"^ +B\d +(\S+) +(\S+)\s*$", text, re.M), float)
    lines = text.rpartition("Data:")[2].strip().splitlines()
    (tmp_path / "nist.csv").write_text("\n".join(",".join(line.split()) for line in lines))
    model = saplens.regress(
        tmp_path / "nist.csv", target="y", method="least-squares", degree=degree
    )
    table, fit = model.details["Coefficients"], model.details["Fit"].set_index("figure")["value"]
    assert table["coefficient"].to_numpy() == pytest.approx(certified[:, 0], rel=1e-10, abs=0)
    errors = pytest.approx(certified[:, 1], rel=1e-10, abs=0 if certified[:, 1].any() else 1e-10)
    assert table["standard_error"].to_numpy() == errors
    assert fit["R²"] == pytest.approx(float(re.search(r"R-Squared +(\S+)", text)[1]), rel=1e-10)


@pytest.fixture(scope="module")
def plane():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(200, 3)), columns=list("ABC"))
    return rows.assign(Y=5 + 3 * rows["A"] - 2 * rows["B"] + random.normal(size=200))


def coefficients(model):
    return model.details["Coefficients"].set_index("term")["coefficient"]


def test_a_line_has_scipys_figures(plane):
    model = saplens.regress(plane, target="Y", method="least_squares", fields="B")
    line = stats.linregress(plane["B"], plane["Y"])
    intercept, slope = model.details["Coefficients"].itertuples()
    fit = model.details["Fit"].set_index("figure")["value"]
    assert (slope.coefficient, slope.standard_error) == pytest.approx((line.slope, line.stderr))
    assert intercept.standard_error == pytest.approx(line.intercept_stderr)
    assert (slope.p, fit["p of F"]) == pytest.approx((line.pvalue, line.pvalue), rel=1e-6, abs=0)
    assert (fit["R²"], fit["F"]) == pytest.approx((line.rvalue**2, slope.t**2))
    residuals = model.details["Residuals"]
    assert sorted(residuals["actual"]) == sorted(plane["Y"])


def test_a_collinear_column_is_named_and_changes_no_prediction(plane):
    repeated = plane.assign(SUM=plane["A"] + 2 * plane["B"])
    model, clean = (
        saplens.regress(t, target="Y", method="least-squares") for t in (repeated, plane)
    )
    table = model.details["Coefficients"]
    [dropped] = table[table["coefficient"].isna()].itertuples()
    assert {dropped.term, *dropped.remark.removeprefix("collinear with ").split(", ")} == {
        "A",
        "B",
        "SUM",
    }
    assert model.pipeline.predict(repeated) == pytest.approx(clean.pipeline.predict(plane))


def test_a_code_is_compared_with_the_commonest():
    rows = pd.DataFrame({"PLANT": ["0001"] * 6 + ["0002"] * 4, "Y": [1, 2, 3] * 2 + [6, 8] * 2})
    found = coefficients(saplens.regress(rows, target="Y", method="least-squares"))
    assert found.to_dict() == pytest.approx({"(intercept)": 2, "PLANT = 0002": 5})


def test_the_lasso_drops_noise_and_shows_its_path(plane):
    model = saplens.regress(plane, target="Y", method="lasso", folds=2)
    assert abs(coefficients(model)["C"]) < 0.1
    path = model.details["Coefficient paths"].query("term == 'A'").sort_values("penalty")
    assert path["coefficient"].iloc[[0, -1]].tolist() == pytest.approx([3, 0], abs=0.2)


def test_ridge_chooses_a_stronger_penalty_for_noise(plane):
    noise = plane.assign(Y=np.random.default_rng(1).permutation(plane["Y"]))
    signal, none = (saplens.regress(t, target="Y", method="ridge", folds=2) for t in (plane, noise))
    assert none.pipeline["model"].alpha_ > 30 * signal.pipeline["model"].alpha_
    assert signal.details["Coefficient paths"]["term"].nunique() == 3


@pytest.mark.parametrize(
    ("method", "near"), [("batch-descent", 1e-6), ("stochastic-descent", 0.08)]
)
def test_descent_arrives_at_the_direct_solution(plane, method, near):
    X, settings = (
        plane[list("ABC")],
        {"method": method, "scale": "none", "penalty": 0.1, "folds": 2},
    )
    ridge = Ridge(0.1 * len(X)).fit(X, plane["Y"])
    found = saplens.regress(plane, target="Y", **settings).pipeline["model"]
    assert found.coef_[0] == pytest.approx(ridge.coef_, abs=near)

    logistic = LogisticRegression(C=1 / (0.1 * len(X)), tol=1e-10).fit(X, plane["Y"] > 5)
    found = saplens.classify(plane, target="Y > 5", **settings).pipeline["model"]
    assert found.coef_ == pytest.approx(logistic.coef_, abs=near)


def test_rates_above_the_curvatures_limit_are_named_as_diverged(plane):
    """Batch descent diverges above 2 over the largest eigenvalue, which is about 36 here."""
    wide = plane.assign(A=plane["A"] * 6)
    model = saplens.regress(wide, target="Y", method="batch-descent", scale="none", folds=2)
    rates = model.details["Learning rates"]
    assert rates["rate"].tolist() == [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]
    assert rates.loc[rates["verdict"] == "diverged", "rate"].tolist() == [0.1, 0.3]
    assert any("diverged at 0.1, 0.3" in note for note in model.notes)
    for _, curve in model.details["Cost curves"].groupby("rate"):
        assert (curve["cost"].diff().dropna() < 1e-12).all()
    with pytest.raises(SaplensError, match=r"diverged at the learning rate 0\.3"):
        saplens.regress(wide, target="Y", method="batch-descent", scale="none", rate=0.3)
