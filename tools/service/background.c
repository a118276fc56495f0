#include "tools/service/background.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

G_GNUC_NORETURN static void await_report(pid_t child, int descriptor)
{
	unsigned char status = EXIT_FAILURE;

	waitpid(child, NULL, 0);
	if (read(descriptor, &status, 1) != 1)
		fprintf(stderr, "%s: the new process has ended before it served\n",
		        g_get_prgname());
	_exit(status);
}

/* The second fork leaves the process to systemd, which can watch only its own children. */
int background_enter(GError **error)
{
	int ends[2];
	pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;

	if (child > 0) {
		close(ends[1]);
		await_report(child, ends[0]);
	}
	if (child == 0) {
		close(ends[0]);
		setsid();
		child = fork();
	}
	if (child > 0)
		_exit(EXIT_SUCCESS);
	if (child == 0)
		return ends[1];
	refuse(error, PROBLEM_FAILED, "cannot start a process: %s", g_strerror(errno));
	return -1;
}

void background_report(int *descriptor, int status)
{
	if (*descriptor < 0)
		return;
	(void)!write(*descriptor, &(unsigned char){status}, 1);
	close(g_steal_fd(descriptor));
}
