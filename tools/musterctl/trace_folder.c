#include "tools/musterctl/trace_folder.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sched/spec/number.h"

static const struct {
	const char *name;
	const char *flag; /* muster-sim's */
} kinds[TRACE_FILES] = {
	[TRACE_DEVICES] = {"devices.csv", "--trace"},
	[TRACE_JOBS] = {"jobs.yaml", "--jobs"},
	[TRACE_SETTINGS] = {"musterd.yaml", "--config"},
};

bool trace_folder_open(struct trace_folder *folder, const char *path, GError **error)
{
	*folder = (struct trace_folder){.path = path};
	if (!g_utf8_validate(path, -1, NULL))
		return refuse(error, PROBLEM_INVALID, "the folder's name is not UTF-8");
	folder->is_new = mkdir(path, 0777) == 0;
	if (!folder->is_new && errno != EEXIST)
		return refuse(error, PROBLEM_INVALID, "cannot make the folder \"%s\": %s", path,
		              g_strerror(errno));
	for (int i = 0; i < TRACE_FILES; i++) {
		folder->paths[i] = g_build_filename(path, kinds[i].name, NULL);
		folder->files[i] = fopen(folder->paths[i], "wxe");
		if (folder->files[i] == NULL && errno == EEXIST)
			return refuse(error, PROBLEM_INVALID,
			              "%s exists already; remove it, or name another folder",
			              folder->paths[i]);
		if (folder->files[i] == NULL)
			return refuse(error, PROBLEM_INVALID, "cannot make %s: %s",
			              folder->paths[i], g_strerror(errno));
	}
	return true;
}

/* YAML with a line for each key, since people edit these files. The values are JSON. */
static void write_keys(FILE *file, json_t *object, const char *first_indent, const char *indent)
{
	const char *before = first_indent;
	const char *key;
	json_t *value;

	json_object_foreach(object, key, value) {
		fprintf(file, "%s%s: ", before, key);
		json_dumpf(value, file, JSON_ENCODE_ANY | number_dump_flag(value));
		fputc('\n', file);
		before = indent;
	}
}

bool trace_folder_save(struct trace_folder *folder, const struct visits *visits, json_t *jobs,
                       json_t *settings, GError **error)
{
	size_t index;
	json_t *job;

	folder->is_saved = true;
	visits_write(visits, folder->files[TRACE_DEVICES]);
	json_array_foreach(jobs, index, job)
		write_keys(folder->files[TRACE_JOBS], job, "- ", "  ");
	write_keys(folder->files[TRACE_SETTINGS], settings, "", "");
	for (int i = 0; i < TRACE_FILES; i++)
		if (fflush(folder->files[i]) != 0 || ferror(folder->files[i]))
			return refuse(error, PROBLEM_FAILED, "cannot write all of %s: %s",
			              folder->paths[i], g_strerror(errno));
	return true;
}

void trace_folder_close(struct trace_folder *folder)
{
	for (int i = 0; i < TRACE_FILES; i++) {
		if (folder->files[i] != NULL) {
			fclose(folder->files[i]);
			if (!folder->is_saved)
				unlink(folder->paths[i]);
		}
		g_free(folder->paths[i]);
	}
	if (folder->is_new && !folder->is_saved)
		rmdir(folder->path);
}

char *trace_folder_command(const struct trace_folder *folder)
{
	static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-+";
	GString *command = g_string_new("muster-sim");

	for (int i = 0; i < TRACE_FILES; i++) {
		const char *path = folder->paths[i];
		g_autofree char *quoted = g_shell_quote(path);

		g_string_append_printf(command, " %s %s", kinds[i].flag,
		                       path[strspn(path, plain)] == '\0' ? path : quoted);
	}
	return g_string_free(command, FALSE);
}
