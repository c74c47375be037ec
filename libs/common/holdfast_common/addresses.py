"""Which addresses a Component may make this process connect to."""

import ipaddress

# Metadata services that clouds put outside the link-local ranges.
_METADATA = {
    ipaddress.ip_address(each) for each in ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200")
}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_link_local(host: str) -> bool:
    """For a numeric address, in any of the ways that IPv6 can carry an IPv4 one too."""
    try:
        address = ipaddress.ip_address(host.partition("%")[0])
    except ValueError:
        return False
    if isinstance(address, ipaddress.IPv6Address):
        embedded = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or embedded or address
    return address.is_link_local or address in _METADATA


def refusal(host: str) -> str:
    return f"{host} is a link-local address; artifacts.allowLinkLocal would permit it"
