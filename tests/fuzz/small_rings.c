/* Under ASan, rings of their real size would take most of the time. See meson.build. */
#include "shm/channel/ring.h"

#define CAPACITY_MAX 63

__typeof__(ring_create) __real_ring_create, __wrap_ring_create;
struct ring *__wrap_ring_create(size_t capacity, size_t item_size)
{
	return __real_ring_create(capacity < CAPACITY_MAX ? capacity : CAPACITY_MAX, item_size);
}
