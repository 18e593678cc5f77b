"""Runs a notebook in a real kernel, and prints what each code cell put out.

    drive_kernel.py NOTEBOOK [PIDS]

Once the file PIDS is there, the kernel is interrupted; the cell says which of those processes still live.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


async def interrupt(manager, pids):
    while not pids.exists():
        await asyncio.sleep(0.05)
    await manager.interrupt_kernel()


async def main(path, pids=None):
    notebook = nbformat.read(path, 4)
    manager = AsyncKernelManager(kernel_name=notebook.metadata.kernelspec.name, transport="ipc", ip=".kernel")
    results = []

    def executed(cell, **_):
        known = Path(pids).read_text().split() if pids and os.path.exists(pids) else []
        results.append(
            {
                "text": "".join(output.get("text", output.get("ename", "")) for output in cell.outputs),
                "html": "".join(output.get("data", {}).get("text/html", "") for output in cell.outputs),
                "pids": known,
                "alive": list(filter(alive, known)),
            }
        )

    waiting = pids and asyncio.create_task(interrupt(manager, Path(pids)))
    client = NotebookClient(
        notebook, km=manager, allow_errors=True, on_cell_executed=executed, startup_timeout=300
    )
    await client.async_execute(cleanup_kc=True)
    if waiting:
        waiting.cancel()
    print(json.dumps(results))


asyncio.run(main(*sys.argv[1:]))
