"""Does what src/explain/solo.c asks, and answers in found.json."""

from __future__ import annotations

import argparse
import importlib
import json
import traceback
from pathlib import Path
from typing import Any

from .settings import Settings


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("scratch", type=Path)
    parser.add_argument("folder", type=Path, help="for the reproducer")
    parser.add_argument(
        "--call", nargs=2, action="append", help="each run's capture, and the measured operand"
    )
    parser.add_argument("--judge", nargs=2, action="append", default=[], help="the same, to join in float64")
    parser.add_argument(
        "--rows", action="store_true", help="those are blocks of rows, and not parts of a sum"
    )
    return parser.parse_args()


def manifest_of(capture: str) -> Any:
    return json.loads(Path(capture, "manifest.json").read_text("utf-8"))


def experiment(options: argparse.Namespace, settings: Settings) -> dict[str, Any]:
    # NumPy and the framework read the settings as they load.
    settings.adopt()
    from .calls import Call, Obstacle
    from .replay import Replay

    found: dict[str, Any] = {}
    try:
        calls, judged = (
            [Call(Path(capture), manifest_of(capture), int(operand)) for capture, operand in given]
            for given in (options.call, options.judge)
        )
        name = calls[0].record["framework"]
        if calls[1].record["framework"] != name:
            raise Obstacle("the runs use two frameworks")
        replay = Replay(importlib.import_module(f".for_{name}", __package__), calls, settings, options.folder)
        found = replay.found
        replay.carry_out(judged, options.rows, options.scratch)
    except Obstacle as obstacle:
        found["obstacle"] = str(obstacle)
    return found


def main() -> None:
    options = read_options()
    found: dict[str, Any] = {}
    try:
        found = experiment(options, Settings([manifest_of(capture) for capture, _ in options.call]))
    except ImportError as error:
        traceback.print_exc()
        found = {
            "obstacle": f"the program's Python, by itself, cannot import {error.name or 'the framework'}"
        }
    finally:
        for file in options.folder.iterdir() if "script" not in found else ():
            file.unlink()
    (options.scratch / "found.json").write_text(json.dumps(found))
