#pragma once

#include "sched/core/records.h"

struct core;
struct job;
struct round;
