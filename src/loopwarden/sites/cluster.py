"""The connection to Dask. Whoever can reach a cluster can run code on it, hence TLS."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security

from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName
from loopwarden.base.loopback import is_loopback

_CONNECT_SECONDS, _WORKER_SECONDS = 30, 120
_LOCAL_SETTINGS = {
    # Dask's pages of status and logs ask for no certificate.
    "distributed.scheduler.http.routes": (),
    "distributed.worker.http.routes": (),
    "distributed.worker.profile.enabled": False,
    # Giving each batch's memory back to the system would double the time that a site takes.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


class Tls(NamedTuple):
    """PEM files: the cluster's authority, and the certificate and key that it gave to us."""

    ca_file: PathName
    cert: PathName
    key: PathName | None = None  # Unless `cert` holds it too.


def is_private(address: str) -> bool:
    """Whether what is sent there is encrypted or stays on this machine. No name is looked up.

    >>> is_private("tls://dask.example:8786"), is_private("[::1]:8786"), is_private("dask.example")
    (True, True, False)
    """
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        host = parts.hostname or ""
        return parts.scheme == "tls" or is_loopback(host)
    except ValueError:
        return False


@contextmanager
def local_workers(count: int | None, sites: int) -> Iterator[Client]:
    """A process for each core, under a certificate that keeps the machine's other users out."""
    with (
        dask.config.set(_LOCAL_SETTINGS),
        LocalCluster(
            n_workers=min(count or CPU_COUNT, sites),
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def remote_workers(address: str, tls: Tls | None) -> Iterator[Client]:
    _require_privacy(address)
    if address.startswith("tls://") != bool(tls):
        raise InputError(
            f"{address}: a tls:// address goes with --tls-ca-file, --tls-cert and --tls-key"
        )
    with _connected(address, tls) as client:
        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(f"{address}: no worker joined in {_WORKER_SECONDS} s") from error
        # A scheduler that we reach on loopback may serve other machines too.
        cluster = client.scheduler_info(n_workers=-1)
        for member in (cluster["address"], *cluster["workers"]):
            _require_privacy(member)
        yield client


def _require_privacy(address: str) -> None:
    if not is_private(address):
        raise InputError(
            f"{address}: beyond loopback, Dask must use TLS, or anyone on the network could run "
            "code on it; start it with certificates and give its tls:// address"
        )


def _connected(address: str, tls: Tls | None) -> Client:
    security = None
    if tls:
        names = "tls_ca_file", "tls_client_cert", "tls_client_key"
        files = {name: str(path) if path else None for name, path in zip(names, tls, strict=True)}
        security = Security(require_encryption=True, **files)
        try:
            security.get_connection_args("client")
        except OSError as error:
            cause = "not PEM, or not a pair" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"{', '.join(filter(None, files.values()))}: {cause}") from error
    try:
        return Client(address, security=security, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error.__cause__ or error)
        raise InputError(
            f"{address}: no Dask scheduler answers, or it refuses us: {cause}"
        ) from error
