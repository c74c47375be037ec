"""Which addresses a Component may make this process connect to."""

import contextlib
import ipaddress
import socket

# Metadata services that clouds put outside the link-local ranges.
_METADATA = {
    ipaddress.ip_address(address)
    for address in ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200")
}
# The last 32 bits of these are an IPv4 address: mapped, compatible, translated, and NAT64's two.
_CARRIERS = [
    ipaddress.ip_network(network)
    for network in ("::ffff:0:0/96", "::/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48")
]


def is_link_local(host: str) -> bool:
    """Tell whether a numeric address, in any spelling, is link-local or a metadata service's.

    An IPv6 address that carries an IPv4 address is judged by that one.
    """
    host = host.partition("%")[0].rstrip(".")
    with contextlib.suppress(OSError, ValueError):  # a proxy may take 0xa9fe0001 or 169.254.1
        host = socket.inet_ntoa(socket.inet_aton(host))
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    if any(address in network for network in _CARRIERS):
        address = ipaddress.IPv4Address(address.packed[-4:])
    elif isinstance(address, ipaddress.IPv6Address):
        address = address.sixtofour or address
    return address.is_link_local or address in _METADATA


def refuse_link_local(host: str) -> None:
    """Raise OSError for a link-local address, as a connection that fails does."""
    if is_link_local(host):
        raise OSError(f"{host} is a link-local address; artifacts.allowLinkLocal would permit it")
