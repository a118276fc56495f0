"""Runs a job's private constraint on the device's attributes."""

import math
from typing import Mapping

from ._wire import Malformed, Reader

TRUE, NOT, AND, OR, RANGE = 0x01, 0x02, 0x03, 0x04, 0x10
HAS_LOW, HAS_HIGH = 0x01, 0x02
PROGRAM_MAX = 1024
STACK_MAX = 64


def _in_range(opcode: int, code: Reader, attributes: Mapping[str, float]) -> bool:
    value = attributes.get(code.counted("B").decode(errors="replace"), math.nan)
    low: float = code.fields("d")[0] if opcode & HAS_LOW else -math.inf
    high: float = code.fields("d")[0] if opcode & HAS_HIGH else math.inf
    return opcode == RANGE or low <= value <= high


def _evaluate(code: Reader, stack: list[bool], attributes: Mapping[str, float]) -> bool:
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
        return _in_range(opcode, code, attributes)
    raise Malformed("an unknown opcode")


def is_met(program: bytes, attributes: Mapping[str, float]) -> bool:
    """A program with any fault is not met."""
    code = Reader(program)
    stack: list[bool] = []
    try:
        while code.rest and len(stack) <= STACK_MAX:
            stack.append(_evaluate(code, stack, attributes))
    except (Malformed, IndexError):
        return False
    return not program or (len(program) <= PROGRAM_MAX and stack == [True])
