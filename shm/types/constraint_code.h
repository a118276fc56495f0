/*
 * A private constraint as it travels in an OFFER: a postfix program over a stack of truth values.
 * sched/spec writes it and the device runs it, so these numbers are part of the protocol.
 *
 * A range is its opcode with the bound flags, a length byte, the attribute's name in lower case,
 * and each bound that is flagged as a little-endian binary64, low first. Bounds are inclusive. An
 * attribute that the device lacks fails the range, unless the range has no bound at all.
 *
 * "One of" is its opcode, the name as in a range, a count byte, and that many values of
 * text_hash(), each a little-endian binary64. The attribute's text, or any of its tags, meets it.
 */
#pragma once

/* This limit lets an OFFER of one job always fit a datagram, even with authentication. */
#define CONSTRAINT_CODE_MAX 1024
#define CONSTRAINT_STACK_MAX 64

enum constraint_opcode {
	CONSTRAINT_TRUE = 0x01,
	CONSTRAINT_NOT = 0x02,
	CONSTRAINT_AND = 0x03,
	CONSTRAINT_OR = 0x04,
	CONSTRAINT_RANGE = 0x10,
	CONSTRAINT_VERSION_RANGE = 0x14,
	CONSTRAINT_ONE_OF = 0x20,
};

enum constraint_range_flag {
	CONSTRAINT_HAS_LOW = 0x01,
	CONSTRAINT_HAS_HIGH = 0x02,
};
