"""Many sites at once on Dask: one task for each, and one merged result."""

from importlib.util import find_spec

from loopwarden.base.errors import InputError

if not (find_spec("distributed") and find_spec("cryptography")):
    raise InputError("many sites need Dask: install Loopwarden with its extra, `.[sites]`")
