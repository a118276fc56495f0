/* Attribute lists for tests that do without sched/spec. */
#pragma once

#include "shm/types/device.h"

#define NUMBERS_LIST(list_id, length, ...)                 \
	((struct attribute_list){.id = (list_id),          \
	                         .count = (length),        \
	                         .numbers_id = (list_id),  \
	                         .number_count = (length), \
	                         .names = {__VA_ARGS__}})

/* The list of the typed vectors in docs/protocol.md. */
#define TYPED_LIST                                                                              \
	((struct attribute_list){                                                               \
		.id = 0x716cb0bd,                                                               \
		.count = 4,                                                                     \
		.numbers_id = 0xdf99afd9,                                                       \
		.number_count = 1,                                                              \
		.types = {ATTRIBUTE_VERSION, ATTRIBUTE_NUMBER, ATTRIBUTE_TAGS, ATTRIBUTE_TEXT}, \
		.names = {"app", "ram", "abis", "country"}})
