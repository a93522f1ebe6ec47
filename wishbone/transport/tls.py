"""TLS contexts, with errors that name the file."""

from typing import Annotated

from gevent import ssl

from wishbone.actor.arguments import Doc
from wishbone.actor.errors import WishboneError

CaFile = Annotated[str | None, Doc("A PEM file of authorities to trust instead of the system's.")]
SslCert = Annotated[str | None, Doc("A PEM file with the certificate chain, which turns TLS on.")]
SslKey = Annotated[str | None, Doc("A PEM file with its key, if that is not in the first.")]


def server_context(certificate: str | None, key: str | None) -> ssl.SSLContext | None:
    if not certificate and not key:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate or "", key, password="")
    except OSError as error:
        raise WishboneError(f"cannot use ssl_cert {certificate} with ssl_key {key}: {error.strerror}") from None
    return context


def client_context(ca_file: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(ca_file) if ca_file else context.load_default_certs()
    except OSError as error:
        raise WishboneError(f"cannot use ca_file {ca_file}: {error.strerror}") from None
    return context
