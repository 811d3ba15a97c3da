"""The scaling of features, which may not look at a later task."""

from typing import Any

import equinox as eqx
import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float

from ..._errors import InputError, choice


class Scaling(eqx.Module):
    """Features to unit `rows`, or to `(x - mean) * scale`. Call it on the host."""

    rows: bool = eqx.field(static=True, default=False)
    mean: Float[Any, " features"] | None = None
    scale: Float[Any, " features"] | None = None

    @staticmethod
    def of(x: Any, how: str, known: Bool[np.ndarray, " vertices"]) -> Scaling:
        """`"standard"` goes by the `known` rows, and does not centre sparse features."""
        if choice("normalise", how, ("none", "rows", "standard")) != "standard":
            return Scaling(how == "rows")
        rows, sparse = _floats(x)[np.flatnonzero(known)], scipy.sparse.issparse(x)
        mean = rows.mean(0)
        spread = np.sqrt(np.maximum((rows * rows).mean(0) - mean**2, 0)) if sparse else rows.std(0)
        # Rounding gives a constant column a little spread, which must not be blown up.
        scale = 1 / np.where(spread > (1e-6 if sparse else 1e-12) * np.abs(mean), spread, 1)
        return Scaling(False, None if sparse else mean, scale)

    def __call__(self, x: Any) -> Any:
        if self.rows:
            x = _floats(x)
            norms = np.sqrt((x * x).sum(1))
            return scipy.sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ x
        if self.scale is None:
            return x
        if x.shape[1] != len(self.scale):
            raise InputError(f"x has {x.shape[1]} features, but the data had {len(self.scale)}.")
        if self.mean is None:
            return _floats(x) @ scipy.sparse.diags_array(np.asarray(self.scale))
        return (_floats(x) - np.asarray(self.mean)) * np.asarray(self.scale)


def _floats(x: Any) -> Any:
    sparse = scipy.sparse.issparse(x)
    return scipy.sparse.csr_array(x, dtype=float) if sparse else np.asarray(x, float)
