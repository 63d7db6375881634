"""Packets on a socket of their own, so that nothing that a model prints can be taken for one.

A packet is a count of parts, then each part's length and bytes. The first part is a JSON object.
"""

from __future__ import annotations

import json
import os
import struct
import sys
from typing import Any, BinaryIO

from . import Refusal, summary_of

SOCKET = 3
COUNT = struct.Struct("=Q")


def read_exactly(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        os._exit(0)  # Kilter has gone, and a model's threads must not keep this process
    return data


def receive(stream: BinaryIO) -> tuple[dict[str, Any], list[bytes]]:
    def count() -> int:
        return int(COUNT.unpack(read_exactly(stream, COUNT.size))[0])

    parts = [read_exactly(stream, count()) for _ in range(count())]
    return json.loads(parts[0]), parts[1:]


def send(stream: BinaryIO, parts: list[bytes]) -> None:
    stream.write(COUNT.pack(len(parts)))
    for part in parts:
        stream.write(COUNT.pack(len(part)))
        stream.write(part)
    stream.flush()


def encoded(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields, ensure_ascii=False, allow_nan=False).encode(errors="replace")


def answer(request: dict[str, Any], files: list[bytes]) -> list[bytes]:
    try:
        from . import requests
    except ImportError as error:
        raise Refusal(
            f"{sys.executable} cannot import NumPy ({error}); install it, or name another with --python"
        ) from error
    fields, files = requests.answer(request, files)
    return [encoded(fields), *files]


def serve() -> None:
    os.set_inheritable(SOCKET, False)
    with open(SOCKET, "rb", closefd=False) as incoming, open(SOCKET, "wb", closefd=False) as outgoing:
        while True:
            request, files = receive(incoming)
            try:
                reply = answer(request, files)
            except Refusal as refusal:
                reply = [encoded({"error": str(refusal)})]
            except BaseException as error:  # a model may call sys.exit()
                reply = [encoded({"error": f"Python says: {summary_of(error)}"})]
            send(outgoing, reply)
