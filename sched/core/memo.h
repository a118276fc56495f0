#include "sched/base/expiring_set.h" /* SHIM */
#define memo expiring_set
#define memo_init expiring_set_init
#define memo_free expiring_set_free
#define memo_age expiring_set_age
#define memo_note expiring_set_add
#define memo_time expiring_set_time
