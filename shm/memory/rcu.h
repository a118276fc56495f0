/*
 * liburcu's QSBR flavour under its short names: rcu_register_thread(), rcu_quiescent_state(),
 * rcu_thread_offline() and the rest. Include this and never a header of liburcu's, so that no file
 * picks another flavour. shm/shm.h says which thread must call what.
 */
#pragma once

#define URCU_API_MAP
#include <urcu/urcu-qsbr.h>
