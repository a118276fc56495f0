/* Has a data race and no other fault. Its test passes only if the sanitizer makes it fail. */
#include <glib.h>

static int count;

/* Each thread takes a lock, but not the same one. */
static void *add_one(void *mutex)
{
	g_mutex_lock(mutex);
	count++;
	g_mutex_unlock(mutex);
	return NULL;
}

int main(void)
{
	static GMutex mutexes[2];
	GThread *other = g_thread_new("other", add_one, &mutexes[0]);

	add_one(&mutexes[1]);
	g_thread_join(other);
	return count == 0;
}
