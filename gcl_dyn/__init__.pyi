from . import datasets as datasets
from . import graphs as graphs
from . import models as models
from . import processes as processes
from ._errors import InputError as InputError
from ._errors import SolveError as SolveError
from .graphs import graph as graph
from .models import predict as predict
