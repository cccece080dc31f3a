from .errors import PlacesbuildError as PlacesbuildError
from .errors import UsageError as UsageError
from .estimates import Estimate as Estimate
from .workspace.listing import Listed as Listed
from .workspace.listing import list_candidates as list_candidates
from .workspace.summary import Status as Status
from .workspace.summary import status as status

__version__: str
