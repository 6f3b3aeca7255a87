"""The model file: one zip of JSON and NumPy arrays, with a version and a digest."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

from pydantic import ValidationError

from loopwarden.base.errors import InputError
from loopwarden.base.files import replacing
from loopwarden.base.text import listed
from loopwarden.core.acceptance import Acceptance
from loopwarden.core.location import COLUMN
from loopwarden.core.lookalike import Disguise
from loopwarden.core.plant import PROFILE, Description, Plant
from loopwarden.detectors import DETECTORS
from loopwarden.detectors.contract import State
from loopwarden.model.contents import Model
from loopwarden.model.members import digest_of, dump_array, load_array
from loopwarden.model.migrations import VERSION, migrated
from loopwarden.protocols import registry

FORMAT = "loopwarden-model"
MAX_UNPACKED_BYTES = 1 << 30  # A tag that moves takes about 10 kB, a constant far less.
_MANIFEST_BYTES = 1024
_LOCK_SECONDS = 600
_FIRST_NAME_AT = 30  # In a zip file.
_MANIFEST, _PLANT, _PROFILES = "manifest.json", "plant.json", "profiles.npy"
_DISGUISES, _ACCEPTED = "disguises/", "accepted.json"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other writers away from a model. Readers need no lock: they see the old or the new."""
    from filelock import FileLock, Timeout

    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    try:
        with FileLock(target.with_name(f".{target.name}.lock"), _LOCK_SECONDS, mode=0o600):
            yield
    except Timeout as error:
        raise InputError(f"{path}: another process is changing this model") from error


def refuse_to_replace_other_file(path: Path) -> None:
    """`learn -o *.pcap` must not cost the first capture."""
    if path.is_file() and path.stat().st_size and not _starts_like_a_model(path):
        raise InputError(f"{path}: exists and is not a model; remove it or name another file")


def _starts_like_a_model(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_FIRST_NAME_AT + len(_MANIFEST))
    return start.startswith(b"PK") and start.endswith(_MANIFEST.encode())


def save_model(model: Model, path: Path) -> None:
    members = {
        _PLANT: model.plant.description.model_dump_json().encode(),
        _PROFILES: dump_array(model.plant.profiles),
    }
    if model.accepted:
        members[_ACCEPTED] = json.dumps([each.model_dump() for each in model.accepted]).encode()
    for each in model.disguises:
        members[f"{_DISGUISES}{each.lookalike.id}.json"] = each.model_dump_json().encode()
    for detector, state in model.states.items():
        members |= {f"{detector}/{name}.npy": dump_array(array) for name, array in state.items()}
    if sum(map(len, members.values())) > MAX_UNPACKED_BYTES - _MANIFEST_BYTES:
        raise InputError(
            f"{path}: the model would pass the limit of 1 GiB; learn the plant in parts"
        )
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "trained_windows": model.plant.trained_windows,
        "sha256": digest_of(members),
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in {_MANIFEST: json.dumps(manifest).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)


def load_model(path: Path) -> Model:
    with path.open("rb") as file:
        if file.peek()[:2] != b"PK":
            raise InputError(f"{path}: not a Loopwarden model; `loopwarden learn` makes one")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, path)
        except InputError:
            raise
        # All the ways in which zipfile, zlib, json and NumPy object to damaged bytes.
        except (
            zipfile.BadZipFile, zlib.error, ValidationError, ValueError, LookupError, TypeError,
            EOFError, OSError, RuntimeError, SyntaxError, TokenError, ArithmeticError, MemoryError,
        ) as error:  # fmt: skip
            raise InputError(f"{path}: the model is damaged; restore it or learn again") from error


def _read(archive: zipfile.ZipFile, path: Path) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"{path}: unpacks to more than the limit of 1 GiB for a model")
    members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop(_MANIFEST, "{}"))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(f"{path}: not a Loopwarden model; `loopwarden learn` makes one")
    if not 1 <= manifest["version"] <= VERSION:
        raise InputError(
            f"{path}: the model has format version {manifest['version']}, and this release reads "
            f"up to version {VERSION}; upgrade Loopwarden"
        )
    if manifest["sha256"] != digest_of(members):
        raise ValueError("the content does not match its digest")
    members = migrated(members, manifest["version"])
    description = Description.model_validate_json(members.pop(_PLANT))
    known = registry.default_ports().keys()
    if unknown := {tag.location.protocol for tag in description.tags} - {*known, COLUMN.protocol}:
        raise InputError(f"{path}: this program lacks its protocol {listed(sorted(unknown))}")
    ports = {name: own for name, own in description.ports.items() if name in known}
    description = description.model_copy(update={"ports": ports})
    profiles = load_array(members.pop(_PROFILES), PROFILE)
    plant = Plant(description, profiles, int(manifest["trained_windows"]))
    if profiles.shape != (len(plant.tags),):
        raise ValueError("the profiles do not fit the tags")
    locations = [each.location for each in plant.tags if plant.has_traffic]
    for location in [*locations, *(each.location for each in description.streams)]:
        registry.check(location)
    names = [name for name in members if name.startswith(_DISGUISES)]
    disguises = tuple(Disguise.model_validate_json(members.pop(name)) for name in names)
    accepted = tuple(map(Acceptance.model_validate, json.loads(members.pop(_ACCEPTED, "[]"))))
    states: dict[str, State] = {}
    for member, content in members.items():
        detector, name = member.removesuffix(".npy").split("/")
        record = DETECTORS[detector].records.get(name) if detector in DETECTORS else None
        states.setdefault(detector, {})[name] = load_array(content, record)
    return Model(plant, states, disguises, accepted)
