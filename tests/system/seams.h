/*
 * Where the control loop meets the outside: its clock, its naps, its randomness and the API. The
 * linker's --wrap sends those calls to seams.c, so the product needs no hook.
 */
#pragma once

#include "tests/system/world.h"

void seams_attach(struct world *world);
