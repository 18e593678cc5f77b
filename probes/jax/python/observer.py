"""Turns what JAX does into records: lowering, running an executable, device_put, and reading a value."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from types import FrameType
from typing import Any, NamedTuple

from jax._src import config, distributed, source_info_util
from jax._src.array import ArrayImpl

from . import native
from .arrays import Operand, history_of, input_operand, on_host, output_operand, set_history, unwrap
from .programs import FIRST_INPUT, Program, passes_of, survey
from .records import Queue, Record
from .replay import Unrepeatable, is_jaxs_own, replay
from .steps import Steps

# The key in an op's mode, and JAX's option.
SETTINGS = {"x64": "enable_x64", "jax_matmul_precision": "default_matmul_precision"}
KEY_SETTINGS = {"threefry_partitionable": "threefry_partitionable", "prng": "default_prng_impl"}


class ThisThread(threading.local):
    busy = False


class Call(NamedTuple):
    program: Program
    record: Record
    inputs: list[Operand]
    references: list[Any]
    passes: int
    may_hang: bool


def _settings(options: dict[str, str]) -> str:
    values = {
        key: getattr(config, option).value for key, option in options.items() if hasattr(config, option)
    }
    return "".join(f" {key}={value}" for key, value in values.items() if value)


def _in_callback() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "_wrapped_callback":
        frame = frame.f_back
    return frame is not None


class Observer:
    def __init__(self) -> None:
        self.thread = ThisThread()
        self.queue = Queue()
        self.steps = Steps(self.queue.step_done)
        self.programs: weakref.WeakKeyDictionary[Any, Program] = weakref.WeakKeyDictionary()
        self.replay_names = set(filter(None, native.REPLAY_NAMES.split(",")))
        self.failed = self.any_callback = self.any_accelerator = False
        self.processes = 1

    def watching(self) -> bool:
        """A callback runs at a time of XLA's choosing, so what it does is part of its executable."""
        if self.failed or self.thread.busy or not native.recording():
            return False
        return not (self.any_callback and _in_callback())

    def lowered(self, computation: Any, closed: Any, function: str, donated: Any) -> None:
        name = function if function.startswith("jit(") else f"jit({function})"
        program = self.programs[computation] = survey(name, closed, self.queue.may_wait())
        program.donates = any(donated)
        program.by_user = not is_jaxs_own(closed.jaxpr)
        program.mode += _settings(SETTINGS) + (_settings(KEY_SETTINGS) if program.keys else "")
        program.mode += f" threads={len(os.sched_getaffinity(0))}"
        if program.equations > 1:
            program.mode += " replayable=1"
        if self.replay_names & {name, name[len("jit(") : -1]}:
            program.replayed = closed

    def compiled(self, computation: Any, executable: Any) -> None:
        if computation in self.programs:
            self.programs[executable.unsafe_call] = self.programs[computation]

    def _meet_backend(self, backend: Any) -> None:
        state = distributed.global_state
        if self.processes == 1 and (state.num_processes or 1) > 1:
            self.processes = state.num_processes
            native.set_rank(state.process_id, self.processes)
        if backend.platform != "cpu" and not self.any_accelerator:
            self.any_accelerator = True
            native.claim_gpu_work()

    def _spans_processes(self, executable: Any) -> bool:
        shardings = [*executable.in_handler.in_shardings, *executable.out_handler.out_shardings]
        return self.processes > 1 and not all(each.is_fully_addressable for each in shardings)

    def _replay(self, program: Program, executable: Any, arguments: tuple[Any, ...], record: Record) -> None:
        try:
            self.queue.drain()
            if record.kind == native.COLLECTIVE or executable.mut or not self.queue.may_wait():
                raise Unrepeatable("it changes references, or depends on other processes or on callbacks")
            if executable.backend.platform != "cpu":
                raise Unrepeatable("arrays on an accelerator are not hashed")
            replay(program.name, program.replayed, executable, arguments, record.site)
        except Exception as error:
            # JAX's messages may quote the program's values.
            reason = str(error) if isinstance(error, Unrepeatable) else f"JAX raised {type(error).__name__}"
            native.note(f"replay.{program.name}", reason)

    def before(self, executable: Any, arguments: tuple[Any, ...]) -> Call:
        self._meet_backend(executable.backend)
        program = self.programs.get(executable) or Program(executable.name)
        calls_back = bool(
            executable.has_host_callbacks or executable.has_unordered_effects or executable.ordered_effects
        )
        self.any_callback |= calls_back
        collective = self._spans_processes(executable)

        # Newer releases pass constants ahead of the function's own arguments.
        own = arguments[-len(program.input_names) :] if program.input_names else arguments
        names = program.input_names or [""] * len(own)
        inputs = [
            input_operand(name, value, native.KEY if program.keys >> i & 1 else 0)
            for i, (name, value) in enumerate(zip(names, own), FIRST_INPUT)
        ]
        kept = [
            each for i, each in enumerate(inputs, len(arguments) - len(own)) if i in executable.kept_var_idx
        ]
        references = []
        if executable.mut:
            references = [
                each
                for each in (*own, *executable.mut.in_mut)
                if hasattr(each, "_buf") or hasattr(each, "_refs")
            ]
            kept += [input_operand("a reference", each) for each in executable.mut.in_mut]
        passes = passes_of(source_info_util.current_name_stack())
        self.steps.before(program, inputs, passes)

        mode = f"devices={len(executable._local_devices)} {program.mode}{' callbacks=1' * calls_back}"
        record = Record(program.name, native.site_here(), native.COLLECTIVE if collective else native.COMPUTE)
        record.mode, record.inputs, record.arguments = mode, kept + program.constants, program.arguments
        if program.replayed:
            self._replay(program, executable, arguments, record)
        if program.donates or references:
            self.queue.drain()
        else:
            self.queue.advance()
        if program.donates or references or self.queue.may_wait():
            record.begin(self.queue.may_wait())
        if executable.backend.platform != "cpu":
            native.enter(record.op)
        return Call(program, record, inputs, references, passes, calls_back or collective)

    def after(self, call: Call, results: list[Any]) -> None:
        program, record = call.program, call.record
        native.leave(record.op)
        names = program.output_names if len(program.output_names) == len(results) else [""] * len(results)
        record.outputs = list(map(output_operand, names, results))
        record.phase = self.steps.after(program, call.inputs, record.outputs, call.passes)
        record.outputs += [output_operand("a reference", each) for each in call.references]
        self.queue.add(record, call.may_hang)
        self.steps.recorded(program)

    def put(self, values: tuple[Any, ...], results: list[Any]) -> None:
        if native.paused():
            return
        for value, result in zip(values, results):
            source, array = unwrap(value), unwrap(result)
            if not isinstance(array, ArrayImpl):
                continue
            if isinstance(source, ArrayImpl):
                set_history(array, history_of(source))
                continue
            record = Record("device_put", native.site_here(), native.IMPORT)
            record.outputs = [output_operand("", array)]
            if not on_host(array):
                record.outputs[0].array = source.copy()
            if array.size > 1:
                self.steps.finish()
            self.queue.add(record)

    def exported(self, array: Any, values: Any = None) -> None:
        """The program has waited for the array itself."""
        if native.paused():
            return
        self.steps.finish()
        record = Record("device_get", native.site_here(), native.EXPORT)
        record.inputs = [Operand("", array if on_host(array) else values, history_of(array))]
        self.queue.add(record)

    def exiting(self) -> None:
        self.steps.finish(any_thread=True)
        self.queue.drain()
