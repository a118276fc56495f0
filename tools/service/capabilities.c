/* capset() acts on its caller alone, so each thread is sent a signal whose handler calls it. */
#include "tools/service/capabilities.h"

#include <errno.h>
#include <glib.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm/base/thread_signals.h"

#define THREADS "/proc/self/task"
#define NAP_US 1000
#define NAPS_MAX 10000

typedef struct __user_cap_data_struct capability_sets[_LINUX_CAPABILITY_U32S_3];

/* For the signal's handler. */
static _Atomic uint64_t kept_capabilities;

/* `call` is capget or capset, and a `thread` of 0 is the caller. */
static bool transfer(long call, pid_t thread, capability_sets sets)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, thread};

	return syscall(call, &header, sets) == 0;
}

/* Fills in the sets that the thread should have, and returns whether it has more. The kernel keeps
 * the ambient set within the inheritable one. */
static bool has_surplus(pid_t thread, capability_sets sets)
{
	uint32_t surplus = 0;

	if (!transfer(SYS_capget, thread, sets))
		return false;
	for (int i = 0; i < _LINUX_CAPABILITY_U32S_3; i++) {
		uint32_t kept = (uint32_t)(kept_capabilities >> 32 * i);

		surplus |= (sets[i].permitted & ~kept) | sets[i].inheritable;
		sets[i].permitted &= kept;
		sets[i].effective &= kept;
		sets[i].inheritable = 0;
	}
	return surplus != 0;
}

static bool drop_own(void)
{
	capability_sets sets = {0};

	return !has_surplus(0, sets) || transfer(SYS_capset, 0, sets);
}

static void handle_signal(int number G_GNUC_UNUSED)
{
	int saved = errno;

	drop_own();
	errno = saved;
}

/* Signals each thread with a surplus that is not in `signalled`, and returns how many have one. */
static unsigned signal_threads(GDir *threads, GHashTable *signalled)
{
	unsigned count = 0;

	g_dir_rewind(threads);
	for (const char *name; (name = g_dir_read_name(threads)) != NULL;) {
		pid_t thread = (pid_t)g_ascii_strtoll(name, NULL, 10);
		capability_sets sets = {0};

		if (!has_surplus(thread, sets))
			continue;
		count++;
		if (g_hash_table_add(signalled, GINT_TO_POINTER(thread)))
			tgkill(getpid(), thread, SIGNAL_DROP_CAPABILITIES);
	}
	return count;
}

/* A thread may start another just before it drops its own, so two passes running must find none. */
static void drop_in_others(GDir *threads)
{
	g_autoptr(GHashTable) signalled = g_hash_table_new(NULL, NULL);
	struct sigaction action = {.sa_handler = handle_signal, .sa_flags = SA_RESTART};
	unsigned left = 0;

	sigaction(SIGNAL_DROP_CAPABILITIES, &action, NULL);
	for (unsigned naps = 0, clean = 0; naps < NAPS_MAX && clean < 2; naps++) {
		left = signal_threads(threads, signalled);
		clean = left == 0 ? clean + 1 : 0;
		g_usleep(NAP_US);
	}
	if (left > 0)
		g_warning(
			"capabilities are kept by %u of the threads, which block signals; a loaded "
			"policy may have started them",
			left);
}

void capabilities_drop(uint64_t kept)
{
	g_autoptr(GError) error = NULL;
	capability_sets sets = {0};

	kept_capabilities = kept;
	/* The others got theirs from this thread. */
	if (!has_surplus(0, sets))
		return;
	if (!drop_own()) {
		g_warning("cannot drop capabilities: %s; allow the system call capset",
		          g_strerror(errno));
		return;
	}

	g_autoptr(GDir) threads = g_dir_open(THREADS, 0, &error);

	if (threads != NULL)
		drop_in_others(threads);
	else
		g_warning("cannot drop the capabilities of other threads: %s", error->message);
}
