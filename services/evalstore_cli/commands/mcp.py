"""The command that a coding assistant starts."""

import asyncio

import click


@click.command("mcp")
@click.option("--read-only", is_flag=True, help="Offer no tool that adds anything, whatever the token may do.")
def mcp_command(read_only: bool) -> None:
    """Serve the Model Context Protocol on standard input and output, for a coding assistant.

    It can find datasets, read and add examples, and read runs, as far as the token's role allows. It can change or
    delete nothing.
    """
    from evalstore._mcp.server import serve

    asyncio.run(serve(read_only=read_only))
