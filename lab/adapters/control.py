"""The requests of the guest's `firmware` command, which docs/testing.md lists."""

import json
from collections.abc import Sequence

from device import Device, Link, Refusal


def answer(devices: Sequence[Device], line: str) -> str:
    """One line: `ok` and any result, or `error` and the reason."""
    try:
        return f"ok {carry_out(devices, line.split())}"
    except ValueError as error:
        return f"error {error}"


def carry_out(devices: Sequence[Device], words: list[str]) -> str:
    chosen = [device for device in devices if words and device.name.startswith(words[0])]
    if chosen:
        words = words[1:]
    elif words != ["reset"]:
        chosen = [device for device in devices if device.started]
    match words:
        case ["reset"]:
            for device in chosen or devices:
                device.reset_settings()
        case _ if not chosen:
            raise ValueError("no modelled adapter is in use; call use_adapters first")
        case ["held"]:
            return json.dumps({device.name: device.held for device in chosen})
        case ["peak"]:
            return json.dumps({device.name: device.peak for device in chosen})
        case ["port", state]:
            for device in chosen:
                device.set_link(Link(state))
        case ["set", *settings]:
            for device in chosen:
                for name, _, value in (setting.partition("=") for setting in settings):
                    device.configure(name, value)
        case ["refuse", command, status, *counts] if len(counts) <= 2:
            for device in chosen:
                opcode = device.OPCODES.get(command) or int(command, 0)
                skip = int(counts[0]) if counts else 0
                times = int(counts[1]) if counts[1:] else None
                device.refusals[opcode] = Refusal(int(status, 0), skip, times)
        case _:
            raise ValueError(f"unknown request: {' '.join(words)}")
    return ""
