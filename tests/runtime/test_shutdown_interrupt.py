"""Ctrl-C can land in any call that Trio does not protect. The root must close after each."""

import inspect
import math
import sys
from pathlib import Path

import pytest
import trio

import statesman_actors as sa
from tests.runtime.calls import CALLS, open_tally, tally

PACKAGE = str(Path(sa.__file__).parent)


class Interrupter:
    """Notes the unprotected calls that the package makes, and interrupts the chosen one.

    The start of a function is one of the places where Python runs signal handlers.
    """

    def __init__(self, target=None):
        self.target, self.places = target, {}

    def __call__(self, frame, event, argument):
        code, caller = frame.f_code, frame.f_back
        if (
            caller.f_code.co_filename.startswith(PACKAGE)
            and not code.co_flags & (inspect.CO_COROUTINE | inspect.CO_GENERATOR)
            and code.co_name != "remove"  # a weak reference's callback cannot raise
            and not trio.lowlevel.currently_ki_protected()
        ):
            place = f"{caller.f_code.co_filename}:{caller.f_lineno} calling {code.co_qualname}"
            self.places[place] = None
            if place == self.target:
                raise KeyboardInterrupt(place)


class Impatient(trio.abc.Clock):
    """Skips every wait, and crashes the run rather than let it hang."""

    now = waits = 0

    def start_clock(self):
        pass

    def current_time(self):
        return self.now

    def deadline_to_sleep_time(self, deadline):
        self.waits += 1
        assert self.waits < 500, "it hangs"
        if deadline < math.inf:
            self.now = max(self.now, deadline)
        return 0


def run(call, interrupter):
    async def main():
        provider, previous = sa.MemoryProvider(), sys.gettrace()
        async with open_tally(provider) as root:
            await root.handle(tally, "a").set(1, idempotency_key="first")
        async with open_tally(provider) as root:
            handle = root.handle(tally, "a")
            sys.settrace(interrupter)
            try:
                await call(root, handle)
            finally:
                sys.settrace(previous)

    trio.run(main, clock=Impatient())


@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_comes_out_as_itself_wherever_it_lands(name):
    run(CALLS[name], survey := Interrupter())
    assert survey.places
    for place in survey.places:
        interrupter = Interrupter(place)
        try:
            run(CALLS[name], interrupter)
        except KeyboardInterrupt:
            continue
        except BaseException as error:
            error.add_note(f"after Ctrl-C at {place}")
            raise
        assert place not in interrupter.places, "it was swallowed"
