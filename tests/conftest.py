import os
import tempfile

# Set before anything imports NumPy, and inherited by the commands that tests start.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["DPFAIR_OFFLINE"] = "1"
_CACHE = tempfile.TemporaryDirectory(prefix="dpfair-tests-")
os.environ["DPFAIR_CACHE"] = _CACHE.name
