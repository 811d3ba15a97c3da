"""Policies: where the weights go."""

from ._base import AbstractPolicy
from ._descent import Descent
from ._game import Game
from ._moves import AbstractSpace
from ._optimal import Optimal

__all__ = ["AbstractPolicy", "AbstractSpace", "Descent", "Game", "Optimal"]
