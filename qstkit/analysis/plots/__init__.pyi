from .figures import KINDS as KINDS
from .figures import PROCESS_KINDS as PROCESS_KINDS
from .figures import figure as figure
from .figures import plot as plot
