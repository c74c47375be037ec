"""A client's TLS settings, which trust what Go's would."""

import ssl
import tempfile
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Tls:
    """The authorities that a client trusts, and its own certificate and key."""

    #: Empty for the system's authorities, which SSL_CERT_FILE and SSL_CERT_DIR can name.
    authority: bytes = b""
    certificate: bytes = b""
    key: bytes = b""
    verify: bool = True

    def context(self, server_name: str | None = None) -> ssl.SSLContext:
        """Build an SSL context. Raises OSError and ValueError.

        `server_name` replaces the name of every peer.
        """
        context = _Context(ssl.PROTOCOL_TLS_CLIENT)
        context.server_name = server_name
        # Go trusts an intermediate CA without its root. It also accepts older cluster CAs, which
        # the strict checks of Python 3.13's default context would refuse.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if self.authority:  # a bundle's comments may be in any language
            context.load_verify_locations(cadata=self.authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if self.certificate:
            with tempfile.NamedTemporaryFile() as pair:  # OpenSSL takes a key only from a file
                pair.write(self.certificate + b"\n" + self.key)
                pair.flush()
                context.load_cert_chain(pair.name, password="")
        return context


class _Context(ssl.SSLContext):
    server_name: str | None

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
    ) -> ssl.SSLObject:
        name = self.server_name or server_hostname
        return super().wrap_bio(incoming, outgoing, server_side, name, session)
