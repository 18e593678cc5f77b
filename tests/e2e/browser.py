"""Drives headless Chromium over a pair of pipes, by its DevTools protocol."""

import json
import os
import subprocess

from conftest import program

FLAGS = "--remote-debugging-pipe --no-sandbox --disable-gpu --disable-background-networking --hide-scrollbars"


class Browser:
    def __init__(self, folder):
        executable = program("chromium-headless-shell", "browser")
        self.process = subprocess.Popen(
            ["sh", "-c", f'exec "$0" {FLAGS} --user-data-dir="$1" 3<&0 4>&1 >&2', executable, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if name != "LD_PRELOAD"},
        )
        self.received, self.events, self.calls, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Network", "Log":
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.received:
            more = self.process.stdout.read1()
            assert more, "Chromium has ended"
            self.received += more
        message, self.received = self.received.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **parameters):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": parameters} | self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.calls:
            pass
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def emulate(self, scheme="light", width=1000):
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False
        )

    def open(self, path):
        """Loads a page, which must fetch nothing, hold no script and draw no complaint."""
        self.emulate()
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while self.evaluate("location.protocol + document.readyState") != "file:complete":
            self.receive()
        assert [sent["request"]["url"] for sent in self.seen("Network.requestWillBeSent")] == [path.as_uri()]
        assert self.seen("Log.entryAdded") == []
        assert self.each("script, img, link, iframe, a") == []

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector, expression="e.textContent"):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def close(self):
        self.session = {}
        self.call("Browser.close")
        self.process.communicate()
