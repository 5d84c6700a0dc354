from fixedwalk.support.errors import FixedwalkError as FixedwalkError
from fixedwalk.support.errors import FormatOverflowError as FormatOverflowError
from fixedwalk.support.errors import InputError as InputError
from fixedwalk.support.errors import ReplayError as ReplayError
from fixedwalk.support.version import __version__ as __version__
