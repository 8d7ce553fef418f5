import os
import sys

from hypothesis import HealthCheck, settings

# Containers often forbid bytecode. Each of the hundreds of processes that the tests start would then compile
# all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# Commands speak the locale's language, and the tests read English.
os.environ.pop("LC_ALL", None)
os.environ["LC_MESSAGES"] = "C"

# The same examples in every run, however busy the machine is.
settings.register_profile(
    "steady", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")
