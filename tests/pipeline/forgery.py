"""Model files that were changed on purpose, so that their digest still fits."""

import io
import json
import zipfile
from contextlib import suppress

from loopwarden.base.kernel_cache import _digest


def resealed(content, changes=None):
    archive, sealed = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    members = {name: archive.read(name) for name in archive.namelist()} | (changes or {})
    manifest = members.pop("manifest.json")
    with suppress(ValueError, TypeError, RecursionError):
        manifest = json.dumps(json.loads(manifest) | {"sha256": _digest(members)})
    with zipfile.ZipFile(sealed, "w", zipfile.ZIP_DEFLATED) as copy:
        for name, member in {"manifest.json": manifest, **members}.items():
            copy.writestr(name, member)
    return sealed.getvalue()
