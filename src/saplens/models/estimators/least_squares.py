"""Least squares by QR, with the figures of a regression table."""

from typing import Any, Self

import numpy as np
from scipy import linalg, stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import validate_data

COLLINEAR = 1e-10  # a column is collinear if the others explain all but this part of its length


class LeastSquares(RegressorMixin, BaseEstimator):
    """A column that others determine gets the coefficient 0 and no standard error.

    Centring, scaling and one refinement keep nine digits on NIST's polynomials, where the
    pseudo-inverse of the raw columns does not.
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        means = X.mean(axis=0)
        centred = np.where(np.ptp(X, axis=0) > 0, X - means, 0)
        lengths = np.linalg.norm(centred, axis=0)
        lengths[lengths == 0] = 1
        q, r, order = linalg.qr(centred / lengths, mode="economic", pivoting=True)
        rank = int(np.sum(np.abs(np.diag(r)) > COLLINEAR))
        used = order[:rank]
        inverse = linalg.solve_triangular(r[:rank, :rank], np.eye(rank))
        self.collinear_ = self._collinear(order, inverse @ r[:rank, rank:])
        self.inflation_ = self._by_column(used, np.sum(inverse**2, axis=1))
        inverse /= lengths[used, None]

        self.coef_, self.intercept_ = np.zeros(X.shape[1]), 0.0
        residuals = y.astype(float)
        for _ in range(3):
            step = inverse @ (q[:, :rank].T @ (residuals - residuals.mean()))
            self.coef_[used] += step
            self.intercept_ += float(residuals.mean() - means[used] @ step)
            residuals = self._precise_residuals(X, y)

        self._summarise(y, residuals, rank)
        self.errors_ = self.deviation_ * self._by_column(used, np.linalg.norm(inverse, axis=1))
        spread = 1 / len(y) + np.sum((means[used] @ inverse) ** 2)
        self.intercept_error_ = self.deviation_ * float(np.sqrt(spread))
        return self

    def predict(self, X: Any) -> Any:
        return validate_data(self, X, dtype=float, reset=False) @ self.coef_ + self.intercept_

    def _precise_residuals(self, X: Any, y: Any) -> Any:
        residuals = y.astype(np.longdouble) - self.intercept_
        for column, coefficient in zip(X.T, self.coef_.astype(np.longdouble), strict=True):
            residuals -= column.astype(np.longdouble) * coefficient
        return residuals.astype(float)

    def _summarise(self, y: Any, residuals: Any, rank: int) -> None:
        self.rank_, self.freedom_ = rank, len(y) - rank - 1
        unexplained, total = residuals @ residuals, np.sum((y - y.mean()) ** 2)
        variance = unexplained / self.freedom_ if self.freedom_ > 0 else np.float64("nan")
        with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has an infinite F
            self.deviation_ = float(np.sqrt(variance))
            self.r2_ = float(1 - unexplained / total)
            self.adjusted_r2_ = float(1 - variance / (total / (len(y) - 1)))
            self.f_ = float((total - unexplained) / rank / variance)
        self.f_p_ = float(stats.f.sf(self.f_, rank, self.freedom_))

    def _by_column(self, used: Any, figures: Any) -> Any:
        spread = np.full(self.n_features_in_, np.nan)
        spread[used] = figures
        return spread

    @staticmethod
    def _collinear(order: Any, combinations: Any) -> dict[int, list[int]]:
        """For each column without a coefficient, the columns that determine it."""
        used, dropped = order[: len(combinations)], order[len(combinations) :]
        return {
            int(column): sorted(used[np.abs(weights) > 1e-7].tolist())
            for column, weights in zip(dropped, combinations.T, strict=True)
        }
