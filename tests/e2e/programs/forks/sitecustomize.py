"""Imports the modules in $PRELOAD, then forks for each line of input. Each child runs the script."""

import ctypes
import gc
import importlib
import json
import os
import sys


def become(request):
    sys.argv[1:] = request["arguments"]
    os.environ.update(request["variables"])
    for number, path in enumerate([os.devnull, request["stdout"], request["stderr"]]):
        opened = os.open(path, os.O_RDWR)
        os.dup2(opened, number)
        os.close(opened)


def serve():
    sys.path.remove(os.environ.pop("PYTHONPATH"))
    for name in os.environ.pop("PRELOAD").split():
        importlib.import_module(name)
    # Collecting these is most of what Python does at its exit.
    gc.freeze()
    sys.stdout.flush()
    for line in sys.stdin:
        # os.fork would run the libraries' handlers, and what they do is no part of a fresh start.
        child = ctypes.PyDLL(None).fork()
        if child == 0:
            return become(json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    os._exit(0)


serve()
