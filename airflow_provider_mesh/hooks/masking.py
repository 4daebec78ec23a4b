"""Tells Airflow the secrets that the engine meets, as it masks no others in what a Python model prints."""

import threading

from airflow.sdk.log import mask_secret

from airflow_provider_mesh.core.common import secrets

# Models are built in threads, and a task has only one socket to Airflow.
_socket = threading.RLock()


def mask_secrets_in_airflow() -> None:
    """Has Airflow mask each secret that is known, and each that this process learns from now on."""
    secrets.share_with(_mask)


def _mask(secret: str) -> None:
    # Airflow reads what a task prints line by line, and an exception or a dict shows a secret escaped.
    spellings = {secret, repr(secret)[1:-1], *(line.strip() for line in secret.splitlines())}
    with _socket:
        for spelling in filter(None, spellings):
            mask_secret(spelling)
