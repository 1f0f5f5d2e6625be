"""What the samples in the learner's window say, under any story about them.

With the model linearised, a story makes their errors jointly Gaussian. So one Cholesky factor gives its
likelihood, and one solve gives what a Kalman smoother would.
"""

import numpy as np

from nnedge.control.static.stories import Story
from nnedge.records import Array


class Evidence:
    """`errors` are (rows, results) and `slopes` (rows, results, parameters), both in tolerances.

    They are those of the settled parameters, and `covariance` is theirs before the window's first row.
    """

    def __init__(self, errors: Array, slopes: Array, noise: Array, covariance: Array, kinds: Array) -> None:
        self.errors, self.slopes, self.rows = errors, slopes, len(errors)
        self._noise, self._covariance, self._kinds = noise, covariance, kinds
        self._flat = slopes.reshape(errors.size, -1)
        row_of = np.arange(self.rows).repeat(errors.shape[1])
        self._shared_past = np.minimum.outer(row_of, row_of)
        self._ages = row_of + 1.0
        self._unsure = self._flat @ covariance @ self._flat.T
        self._kernels: dict[int, Array] = {}

    def noise(self, story: Story) -> Array:
        return self._noise + (story.wildness(self.rows) + story.new_noise(self.rows))[:, None]

    def surprises(self, story: Story) -> tuple[Array, Array]:
        """Each error in standard deviations, given the rows before it; and its variance."""
        # With the errors as a border, the factor's last row is the triangular solve.
        bordered = np.empty((self.errors.size + 1,) * 2)
        bordered[:-1, :-1] = self._spread(story)
        bordered[-1, :-1] = bordered[:-1, -1] = self.errors.ravel()
        bordered[-1, -1] = 1e300
        factor, shape = np.asarray(np.linalg.cholesky(bordered), np.float64), self.errors.shape
        return factor[-1, :-1].reshape(shape), factor.diagonal()[:-1].reshape(shape) ** 2

    def misfit(self, story: Story) -> float:
        """Minus the logarithm of the likelihood."""
        surprises, variances = self.surprises(story)
        return float((surprises**2 + np.log(variances)).sum() / 2)

    def steps(self, story: Story) -> tuple[Array, Array]:
        """(rows, parameters): each row's step from the settled parameters, and the trend's part in it."""
        pulls = np.linalg.solve(self._spread(story), self.errors.ravel()).reshape(self.errors.shape)
        from_later = np.einsum("rk,rkp->rp", pulls, self.slopes)[::-1].cumsum(axis=0)[::-1]
        kind, size, has_trend = story.wander
        rates = has_trend * size**2 * self._kinds[kind] * from_later.sum(axis=0)
        trend = np.outer(np.arange(1.0, self.rows + 1), rates)
        reopened = story.reopening(self.rows) @ self._kinds
        return self._covariance @ from_later[0] + (reopened * from_later).cumsum(axis=0) + trend, trend

    def _spread(self, story: Story) -> Array:
        """The covariance of all the errors."""
        spread: Array = self._unsure + np.diag(self.noise(story).ravel())
        for kind, variances in enumerate(story.reopening(self.rows).cumsum(axis=0).T):
            if variances[-1]:
                spread += self._kernel(kind) * variances[self._shared_past]
        if story.wander.trend:
            spread += self._kernel(story.wander.kind) * np.outer(
                self._ages, story.wander.size**2 * self._ages
            )
        return spread

    def _kernel(self, kind: int) -> Array:
        if kind not in self._kernels:
            self._kernels[kind] = (self._flat * self._kinds[kind]) @ self._flat.T
        return self._kernels[kind]
