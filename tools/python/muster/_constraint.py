"""Runs a job's private constraint on the device's attributes."""

import math
from typing import Mapping

from ._values import Readings
from ._wire import Malformed, Reader

TRUE, NOT, AND, OR, RANGE, VERSION_RANGE, ONE_OF = 0x01, 0x02, 0x03, 0x04, 0x10, 0x14, 0x20
HAS_LOW, HAS_HIGH = 0x01, 0x02
PROGRAM_MAX = 1024
STACK_MAX = 64


def _named(code: Reader, attributes: Mapping[str, Readings]) -> Readings:
    return attributes.get(code.counted("B").decode(errors="replace"), Readings())


def _is_one_of(code: Reader, own: Readings) -> bool:
    [count] = code.take(1)
    return any(value == own.text or value in own.tags for value in code.fields(f"{count}d"))


def _in_range(opcode: int, code: Reader, value: float) -> bool:
    low: float = code.fields("d")[0] if opcode & HAS_LOW else -math.inf
    high: float = code.fields("d")[0] if opcode & HAS_HIGH else math.inf
    return not opcode & (HAS_LOW | HAS_HIGH) or low <= value <= high


def _evaluate(code: Reader, stack: list[bool], attributes: Mapping[str, Readings]) -> bool:
    [opcode] = code.take(1)
    if opcode == TRUE:
        return True
    if opcode == NOT:
        return not stack.pop()
    if opcode == AND:
        return stack.pop() & stack.pop()
    if opcode == OR:
        return stack.pop() | stack.pop()
    if opcode & ~(HAS_LOW | HAS_HIGH) == RANGE:
        return _in_range(opcode, code, _named(code, attributes).number)
    if opcode & ~(HAS_LOW | HAS_HIGH) == VERSION_RANGE:
        return _in_range(opcode, code, _named(code, attributes).version)
    if opcode == ONE_OF:
        return _is_one_of(code, _named(code, attributes))
    raise Malformed("an unknown opcode")


def is_met(program: bytes, attributes: Mapping[str, Readings]) -> bool:
    """A program with any fault is not met."""
    code = Reader(program)
    stack: list[bool] = []
    try:
        while code.rest and len(stack) <= STACK_MAX:
            stack.append(_evaluate(code, stack, attributes))
    except (Malformed, IndexError):
        return False
    return not program or (len(program) <= PROGRAM_MAX and stack == [True])
