"""HTTP for the schema registry and for webhooks, with errors that quote no URL."""

import ssl

import urllib3
from urllib3 import exceptions

from podwire.errors import BadInput


def pool(ca_file: str, seconds: float, size: int = 1) -> urllib3.PoolManager:
    """It neither retries nor follows redirects."""
    try:
        context = ssl.create_default_context(cafile=ca_file) if ca_file else None
    except OSError as error:
        problem = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else None
        raise BadInput(f"cannot use {ca_file} as a ca_file: {problem or error.strerror}") from error
    timeout = urllib3.Timeout(total=seconds)
    return urllib3.PoolManager(maxsize=size, retries=False, timeout=timeout, ssl_context=context)


def cause(error: Exception) -> str:
    match error:
        case exceptions.NameResolutionError():
            return "its host name is not known"
        case exceptions.NewConnectionError(__cause__=OSError(strerror=str(reason))):
            return reason.lower()
        case exceptions.TimeoutError():
            return "it did not answer in time"
        case exceptions.SSLError(args=(ssl.SSLCertVerificationError() as refusal,)):
            return f"its certificate is not trusted ({refusal.verify_message}), so check ca_file"
        case exceptions.SSLError():
            return "the TLS handshake failed"
    return f"the connection failed ({type(error).__name__})"
