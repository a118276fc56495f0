/* A device's id as people type it: a UUID, or a decimal number of up to 128 bits. */
#pragma once

#include "sched/spec/problem.h"
#include "shm/types/device.h"

#define DEVICE_ID_TEXT_SIZE 37

bool device_id_parse(const char *text, struct device_id *id, GError **error);

/* As a lower-case UUID. Returns `text`. */
const char *device_id_format(const struct device_id *id, char text[DEVICE_ID_TEXT_SIZE]);
