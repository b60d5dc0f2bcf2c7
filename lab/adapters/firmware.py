"""firmware.py DIRECTORY RAM: the firmware of the adapters that pci.c adds to QEMU.

Listens on two sockets in DIRECTORY: `registers` for pci.c, and `control` for the guest's `firmware`
command. Prints a line once it does, and ends with QEMU.
"""

import select
import socket
import struct
import sys
from collections.abc import Sequence

import control
from device import Device
from mlx4.adapter import ConnectX3
from mlx5.adapter import ConnectX5
from mlx5.transport import Fabric
from ram import Ram

MLX5_ADAPTERS = 8
REQUEST, REPLY = struct.Struct("<4Q32s"), struct.Struct("<8s16s")
# How often a sender looks again for a receiver that was not ready.
RETRY_SECONDS = 0.002


def listen(path: str, kind: socket.SocketKind) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, kind)
    listener.bind(path)
    listener.listen()
    return listener


def access(devices: Sequence[Device], request: bytes) -> bytes:
    index, is_write, size, offset, data = REQUEST.unpack(request)
    device: Device = devices[index]
    if is_write:
        device.write(offset, data[:size])
        return b""
    return device.read(offset & ~3).to_bytes(4, "big")[offset & 3 :]


def take_interrupts(devices: Sequence[Device]) -> bytes:
    raised = bytes(device.raised for device in devices)
    for device in devices:
        device.raised = 0
    return raised


def main(directory: str, ram_file: str) -> None:
    ram, fabric = Ram(ram_file), Fabric()
    # In the order of QEMU's -device options.
    devices: list[Device] = [ConnectX5(ram, index, fabric) for index in range(MLX5_ADAPTERS)]
    devices.append(ConnectX3(ram, lid=MLX5_ADAPTERS + 1))
    for_pci = listen(f"{directory}/registers", socket.SOCK_SEQPACKET)
    for_guest = listen(f"{directory}/control", socket.SOCK_STREAM)
    print("listening", flush=True)
    guest, registers, interrupts = (each.accept()[0] for each in (for_guest, for_pci, for_pci))
    unanswered = b""
    while True:
        ready = select.select([registers, guest], [], [], RETRY_SECONDS if fabric.busy else None)[0]
        value = None
        if registers in ready:
            if not (request := registers.recv(REQUEST.size)):
                return
            value = access(devices, request)
        if guest in ready:
            if not (received := guest.recv(4096)):
                return
            *lines, unanswered = (unanswered + received).split(b"\n")
            for line in lines:
                guest.sendall(f"{control.answer(devices, line.decode())}\n".encode())
        fabric.run()
        raised = take_interrupts(devices)
        if value is not None:
            registers.send(REPLY.pack(value, raised))
        elif any(raised):
            interrupts.send(REPLY.pack(b"", raised))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except ConnectionError:
        sys.exit(0)  # QEMU was stopped in the middle of a request.
