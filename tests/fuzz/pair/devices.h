/* A dozen devices, and the worker that answers them. Every reply must be one that they can read. */
#pragma once

#include "shm/shm.h"

struct devices;

struct devices *devices_create(struct shm *shm, const struct attribute_list *attributes);
void devices_destroy(struct devices *devices);

/* Each sends one request. They check in, accept and ping, and then report, fail or leave. */
void devices_ask(struct devices *devices, unsigned step);
void devices_take_answers(struct devices *devices);

bool devices_have_reported(const struct devices *devices);
