"""Prints a loopback port, and passes each connection to it on to the Unix socket that is named."""

import asyncio
import sys


async def _pass_on(reader, writer):
    try:
        while chunk := await reader.read(65536):
            writer.write(chunk)
    finally:
        writer.close()


async def _serve(reader, writer):
    far_reader, far_writer = await asyncio.open_unix_connection(sys.argv[1])
    passing = _pass_on(reader, far_writer), _pass_on(far_reader, writer)
    await asyncio.gather(*passing, return_exceptions=True)


async def main():
    server = await asyncio.start_server(_serve, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
