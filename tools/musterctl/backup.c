/* `backup`: the file appears whole and on disk, or not at all. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "tools/musterctl/commands.h"
#include "tools/musterctl/output.h"

static bool system_failed(GError **error)
{
	return refuse(error, PROBLEM_FAILED, "%s", g_strerror(errno));
}

static bool check_is_database(int file, GError **error)
{
	static const char magic[] = "SQLite format 3";
	char start[sizeof(magic)] = "";

	return (pread(file, start, sizeof(start), 0) > 0 &&
	        memcmp(start, magic, sizeof(magic)) == 0) ||
	       refuse(error, PROBLEM_FAILED, "what came is no backup; check --api and MUSTER_API");
}

/* Closes the descriptor. */
static bool download(struct client *client, int descriptor, long *size, GError **error)
{
	FILE *file = fdopen(descriptor, "w");

	if (file == NULL) {
		close(descriptor);
		return system_failed(error);
	}

	bool saved = client_download(client, "/v1/backup", file, error) &&
	             ((fflush(file) == 0 && fsync(descriptor) == 0) || system_failed(error)) &&
	             check_is_database(descriptor, error);

	*size = ftell(file);
	fclose(file);
	return saved;
}

static bool put_in_place(const char *partial, const char *path, GError **error)
{
	g_autofree char *parent = g_path_get_dirname(path);

	if (rename(partial, path) != 0)
		return system_failed(error);

	int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (folder >= 0) {
		fsync(folder);
		close(folder);
	}
	return true;
}

static bool save(struct client *client, const char *path, long *size, GError **error)
{
	g_autofree char *partial = g_strconcat(path, ".partial-XXXXXX", NULL);
	int descriptor = g_mkstemp_full(partial, O_RDWR | O_CLOEXEC, 0600);

	if (descriptor < 0)
		return system_failed(error);
	if (download(client, descriptor, size, error) && put_in_place(partial, path, error))
		return true;
	unlink(partial);
	return false;
}

static void print_saved(json_t *answer)
{
	output_value("Saved ", answer, "bytes", " bytes ");
	output_value("to ", answer, "file", ". It holds keys, so keep it private.\n");
}

bool server_backup(const struct invocation *call, GError **error)
{
	const char *path = call->arguments[0];
	g_autofree char *shown = g_utf8_make_valid(path, -1);
	long size = 0;

	/* It might be the live database, or the last good backup. */
	if (g_file_test(path, G_FILE_TEST_EXISTS))
		return refuse(error, PROBLEM_INVALID, "%s exists already; name a new file", path);
	if (!save(call->client, path, &size, error)) {
		g_prefix_error(error, "%s was not saved: ", path);
		return false;
	}
	return show_answer(call, json_pack("{ss sI}", "file", shown, "bytes", (json_int_t)size),
	                   print_saved);
}
