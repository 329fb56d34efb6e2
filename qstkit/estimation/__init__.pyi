from .direct.entanglement import EntanglementVerdict as EntanglementVerdict
from .error_budget import ErrorBudget as ErrorBudget
from .estimate import Estimate as Estimate
from .goodness import Goodness as Goodness
