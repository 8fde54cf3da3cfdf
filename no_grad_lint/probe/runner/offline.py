"""Cuts a process off from the network, since some examples download a data set or a model."""

from __future__ import annotations

import ctypes
import sys

_CLONE_NEWNET = 0x40000000
_CLONE_NEWUSER = 0x10000000  # with it, a user other than root may have a network of their own
_NETWORK_EVENTS = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "socket.sendmsg")
_PROGRAM_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")


def leave_network() -> bool:
    """Move this process to an empty network, where Linux allows that. It must have only one thread."""
    if sys.platform != "linux":
        return False
    unshare = ctypes.CDLL(None).unshare
    return any(unshare(flags) == 0 for flags in (_CLONE_NEWNET, _CLONE_NEWUSER | _CLONE_NEWNET))


def forbid_connections(*, has_left_network: bool) -> None:
    """Make Python refuse to connect. If the network is still there, it also refuses to start a program that might."""
    forbidden = _NETWORK_EVENTS if has_left_network else _NETWORK_EVENTS + _PROGRAM_EVENTS

    def refuse(event: str, arguments: object) -> None:
        if event in forbidden:
            raise PermissionError("examples run with no network")

    sys.addaudithook(refuse)
