#include "tests/sched/store/etcd/real_etcd.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define PATIENCE_MS 60000

static char *free_url(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET,
	                              .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof(address);
	int probe = socket(AF_INET, SOCK_STREAM, 0);

	assert_int_equal(bind(probe, (struct sockaddr *)&address, size), 0);
	assert_int_equal(getsockname(probe, (struct sockaddr *)&address, &size), 0);
	close(probe);
	return g_strdup_printf("http://127.0.0.1:%u", ntohs(address.sin_port));
}

static void die_with_parent(void *context G_GNUC_UNUSED)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void real_etcd_start(struct real_etcd *etcd, const char *flags)
{
	g_autofree char *peer = free_url();
	g_auto(GStrv) words = NULL;
	json_auto_t *found = NULL;

	*etcd = (struct real_etcd){.endpoints = {free_url(), free_url()},
	                           .access.endpoints = etcd->endpoints,
	                           .folder = g_dir_make_tmp("muster-etcd-XXXXXX", NULL)};

	g_autofree char *command = g_strdup_printf(
		"%s --data-dir %s --listen-client-urls %s --advertise-client-urls %s "
		"--listen-peer-urls %s --initial-advertise-peer-urls %s --initial-cluster "
		"default=%s %s",
		g_getenv("MUSTER_ETCD") ?: "etcd", etcd->folder, etcd->endpoints[1],
		etcd->endpoints[1], peer, peer, peer, flags);

	assert_true(g_shell_parse_argv(command, NULL, &words, NULL));
	assert_true(g_spawn_async(NULL, words, NULL,
	                          G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
	                                  G_SPAWN_STDERR_TO_DEV_NULL,
	                          die_with_parent, NULL, &etcd->process, NULL));
	etcd->client = etcd_open(&etcd->access);
	for (int waited = 0; found == NULL && waited < PATIENCE_MS; waited += 50) {
		g_usleep(50 * G_TIME_SPAN_MILLISECOND);
		found = etcd_ask(etcd->client, "kv/range", json_pack("{so}", "key", etcd_text("/")),
		                 1000, NULL);
	}
	assert_non_null(found);
}

void real_etcd_stop(struct real_etcd *etcd)
{
	kill(etcd->process, SIGKILL);
	waitpid(etcd->process, NULL, 0);
	etcd_close(etcd->client);
	assert_true(g_spawn_sync(NULL, (char *[]){"rm", "-r", etcd->folder, NULL}, NULL,
	                         G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, NULL, NULL));
	g_free(etcd->folder);
	g_free(etcd->endpoints[0]);
	g_free(etcd->endpoints[1]);
}

json_t *real_etcd_call(struct real_etcd *etcd, const char *path, json_t *request)
{
	json_t *response = etcd_ask(etcd->client, path, request, PATIENCE_MS, NULL);

	assert_non_null(response);
	return response;
}

int64_t real_etcd_perform(struct real_etcd *etcd, json_t *operation)
{
	json_auto_t *response =
		real_etcd_call(etcd, "kv/txn", json_pack("{s[o]}", "success", operation));

	return etcd_revision(response);
}
