"""Network addresses."""

import ipaddress


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address, where unencrypted traffic is safe."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
