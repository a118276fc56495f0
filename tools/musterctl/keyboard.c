/* Reads keys on a thread of its own, so that a server that does not answer holds none up. */
#include "tools/musterctl/keyboard.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#define RETRY_US (200 * G_TIME_SPAN_MILLISECOND)

/* For the signals' handlers. */
static struct termios usual_modes;
static _Atomic bool is_taken;

/* In the background the terminal is another program's. One that controls nobody gives -1. */
static bool is_ours(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	return foreground < 0 || foreground == getpgrp();
}

static void take_terminal(void)
{
	if (!is_ours() || (!is_taken && tcgetattr(STDIN_FILENO, &usual_modes) != 0))
		return;

	struct termios modes = usual_modes;

	modes.c_lflag &= ~(ICANON | ECHO);
	modes.c_cc[VMIN] = 1;
	modes.c_cc[VTIME] = 0;
	is_taken = true;
	tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

static void restore_terminal(void)
{
	if (is_taken && is_ours())
		tcsetattr(STDIN_FILENO, TCSANOW, &usual_modes);
	is_taken = false;
}

/* Lets the signal have its usual effect, with the terminal restored. Only a suspension returns. */
static void pass_on(int number)
{
	struct sigaction ours;
	int saved = errno;

	restore_terminal();
	sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
	raise(number);
	sigaction(number, &ours, NULL);
	take_terminal();
	errno = saved;
}

static void resume(int number G_GNUC_UNUSED)
{
	int saved = errno;

	take_terminal();
	errno = saved;
}

/* A signal that is ignored, as under nohup, or that has a handler, is left as it is. */
static void catch_signal(int number, void (*handler)(int))
{
	struct sigaction action;

	if (sigaction(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL)
		return;
	action = (struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART | SA_NODEFER};
	/* Or resume() would take the terminal while pass_on() has yet to put its handler back. */
	sigaddset(&action.sa_mask, SIGCONT);
	sigaction(number, &action, NULL);
}

/* With SIGTTIN blocked, a read in the background fails, and does not suspend the program. */
static void *read_keys(void *unused G_GNUC_UNUSED)
{
	for (char key = 0; g_ascii_tolower(key) != 'q';) {
		if (read(STDIN_FILENO, &key, 1) == 1)
			continue;
		g_usleep(RETRY_US);
		/* A shell sends no signal when it brings a running program to the foreground. */
		if (!is_taken && is_ours())
			kill(getpid(), SIGCONT);
	}
	flockfile(stdout);
	restore_terminal();
	_exit(EXIT_SUCCESS);
}

void keyboard_exit_on_q(void)
{
	static const int passed_on[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGTRAP, SIGABRT,
	                                SIGBUS,  SIGFPE,  SIGUSR1, SIGSEGV, SIGUSR2, SIGPIPE,
	                                SIGALRM, SIGTERM, SIGXCPU, SIGXFSZ, SIGTSTP};
	sigset_t all;
	sigset_t before;

	if (!isatty(STDIN_FILENO))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(passed_on); i++)
		catch_signal(passed_on[i], pass_on);
	catch_signal(SIGCONT, resume);
	atexit(restore_terminal);
	take_terminal();
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	g_thread_unref(g_thread_new("keys", read_keys, NULL));
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
