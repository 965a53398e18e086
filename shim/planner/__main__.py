"""Serves the bridge over py4j until standard input closes. Its first line brings the secret."""

import os
import socket
import sys
from typing import ClassVar

import msgspec
from py4j.java_gateway import CallbackServer, CallbackServerParameters, PythonProxyPool
from py4j.protocol import ENTRY_POINT_OBJECT_ID

from stoker.native.messages import UserCodeLists
from stoker.planner import lodging
from stoker.planner.messages.calls import PlannerLaunch
from stoker.rewrite.ir.nodes import allow_deep_plans


class _Entry:
    def __init__(self, user_code: UserCodeLists) -> None:
        """The large libraries load only once there is known to be room for them."""
        from stoker.native.user_functions import UserCode
        from stoker.planner.service import Service

        self.call = Service(UserCode.parse(user_code)).call

    class Java:
        implements: ClassVar = ["io.stoker.PlannerEntry"]


def main() -> None:
    allow_deep_plans()
    launch = msgspec.json.decode(sys.stdin.readline(), type=PlannerLaunch)
    if launch.container:
        lodging.move_in(launch.container)
    secret = launch.secret
    pool = PythonProxyPool()
    pool.put(_Entry(launch.user_code), ENTRY_POINT_OBJECT_ID)
    parameters = CallbackServerParameters("127.0.0.1", 0, daemonize=True, daemonize_connections=True, auth_token=secret)
    server = CallbackServer(pool, None, callback_server_parameters=parameters)
    server.start()
    server.server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    server.server_socket.listen()  # py4j leaves this to its thread, which the first call may outrun.
    print(server.get_listening_port(), flush=True)
    sys.stdin.read()
    os._exit(0)


main()
