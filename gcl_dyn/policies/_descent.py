"""Gradient descent on the cost."""

from typing import Any

from jaxtyping import PRNGKeyArray

from .._arrays import Scalar, hyperparameter
from ..costs import Batch, Parameters
from ._base import AbstractPolicy, optional


class Descent(AbstractPolicy):
    """`dw/dt = -rate * ∇J`, within `|w| <= bound` if one is given."""

    rate: Scalar
    bound: Scalar | None

    def __init__(self, rate: Any = 1.0, *, bound: Any = None) -> None:
        self.rate = hyperparameter("rate", rate)
        self.bound = optional("bound", bound)

    def gradient(
        self, batch: Batch, parameters: Parameters, step: PRNGKeyArray | None = None
    ) -> tuple[Scalar, Parameters]:
        return batch.gradient(parameters)
