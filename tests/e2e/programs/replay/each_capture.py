"""Calls each captured op of a trace again, with one import of the framework, and prints how that went."""

import importlib
import json
import sys
import tempfile
from pathlib import Path

from ndbisect_solo.calls import Call, Obstacle
from ndbisect_solo.pieces import distance
from ndbisect_solo.replay import Replay
from ndbisect_solo.settings import Settings

outcomes = []
for path in sorted(Path(sys.argv[1]).glob("capture/*/manifest.json")):
    manifest = json.loads(path.read_text())
    if "call" not in manifest["notes"] or [each["op"] for each in outcomes].count(manifest["op"]) == 2:
        continue
    outcome = {"op": manifest["op"]}
    try:
        with tempfile.TemporaryDirectory() as folder:
            call = Call(path.parent, manifest, len(manifest["operands"]) - 1)
            framework = importlib.import_module(f"ndbisect_solo.for_{call.record['framework']}")
            replay = Replay(framework, [call, call], Settings([manifest, manifest]), Path(folder))
            trial = replay.try_side(0, replay.threads(0), alike=False)
            outcome |= {"faithful": trial.faithful, "way": trial.way, "lines": trial.run.lines}
            for way in framework.ways(call)[1:]:
                outputs = replay.bench.repeat(replay.run(0, replay.body(call, way), replay.threads(0)))[1][0]
                outcome["faithful"] &= replay.gave_its_output(0, outputs)
            wide = replay.try_float64([call], False, Path(folder))
            if wide:
                pairs = zip(trial.results[0], wide.outputs, strict=True)
                outcome["error"] = max(distance(*pair) for pair in pairs)
            outcome |= replay.found
    except Obstacle as obstacle:
        outcome["obstacle"] = str(obstacle)
    outcomes.append(outcome)
print(json.dumps(outcomes))
