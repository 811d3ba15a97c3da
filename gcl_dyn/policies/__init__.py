"""Policies: where the weights go."""

from ._agem import AGEM
from ._base import AbstractPolicy
from ._descent import Descent
from ._game import MOVES, Game
from ._moves import AbstractSpace
from ._optimal import Optimal

__all__ = ["AGEM", "MOVES", "AbstractPolicy", "AbstractSpace", "Descent", "Game", "Optimal"]
