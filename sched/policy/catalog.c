#include "sched/policy/catalog.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sched/policy/builtin.h"

static const struct muster_policy *const builtins[] = {
	&drf_policy,  &external_policy, &fifo_policy,   &gang_policy,
	&irs_policy,  &priority_policy, &random_policy, &shim_policy,
	&srsf_policy, &thrift_policy,   &tiers_policy,
};

bool definition_find(struct definition *definition, const char *name, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(builtins); i++) {
		if (g_ascii_strcasecmp(builtins[i]->name, name) == 0) {
			*definition = (struct definition){.hooks = *builtins[i]};
			return true;
		}
	}

	GString *known = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(builtins); i++)
		g_string_append_printf(known, "%s, ", builtins[i]->name);
	refuse(error, PROBLEM_INVALID, "unknown policy \"%s\": use %sor {load: FILE}", name,
	       known->str);
	g_string_free(known, TRUE);
	return false;
}

/* The loader knows a library by its path, and maps the file itself. From a copy, a rebuilt policy
 * loads beside the one that it replaces, and rebuilding cannot pull code from under the server. */
static int copy_image(const char *path, GError **error)
{
	char *bytes;
	gsize size;
	GError *cause = NULL;

	if (!g_file_get_contents(path, &bytes, &size, &cause)) {
		refuse(error, PROBLEM_INVALID, "cannot load a policy: %s", cause->message);
		g_error_free(cause);
		return -1;
	}

	int image = memfd_create("muster-policy", MFD_CLOEXEC);

	if (image < 0 || write(image, bytes, size) != (ssize_t)size) {
		refuse(error, PROBLEM_FAILED, "cannot copy %s: %s", path, g_strerror(errno));
		if (image >= 0)
			close(image);
		image = -1;
	}
	g_free(bytes);
	return image;
}

static void *open_image(int image, const char *path, GError **error)
{
	char name[64];
	int length = g_snprintf(name, sizeof(name), "/proc/self/fd/%d", image);
	void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);

	if (library == NULL) {
		const char *cause = dlerror();

		if (g_str_has_prefix(cause, name))
			cause += length + strlen(": ");
		refuse(error, PROBLEM_INVALID, "cannot load the policy %s: %s", path, cause);
	}
	return library;
}

static bool read_hooks(struct definition *definition, const char *path, GError **error)
{
	const struct muster_policy *found = dlsym(definition->library, "muster_policy");

	if (found == NULL)
		return refuse(error, PROBLEM_INVALID,
		              "%s is no policy: it does not define `muster_policy`", path);
	if (found->version != MUSTER_POLICY_VERSION)
		return refuse(
			error, PROBLEM_INVALID,
			"%s was built for version %u of the policy interface, and this server "
			"has version %d: build it again against <muster/policy.h>",
			path, found->version, MUSTER_POLICY_VERSION);
	if (found->size > sizeof(*found))
		return refuse(error, PROBLEM_INVALID,
		              "%s was built against a newer muster: build it again, or upgrade",
		              path);
	memcpy(&definition->hooks, found, found->size);
	if (definition->hooks.name == NULL || !g_utf8_validate(definition->hooks.name, -1, NULL))
		return refuse(
			error, PROBLEM_INVALID,
			"%s gives no name: start `muster_policy` with MUSTER_POLICY(\"name\")",
			path);
	return true;
}

bool definition_load(struct definition *definition, const char *path, GError **error)
{
	int image = copy_image(path, error);

	if (image < 0)
		return false;
	*definition =
		(struct definition){.image = image, .library = open_image(image, path, error)};
	if (definition->library == NULL) {
		close(image);
		return false;
	}
	if (!read_hooks(definition, path, error)) {
		definition_close(definition);
		return false;
	}
	return true;
}

void definition_close(struct definition *definition)
{
	char name[64];

	if (definition->library == NULL)
		return;
	dlclose(definition->library);

	/* Some libraries never unload. Their path must then stay taken, or the next policy to get
	 * this descriptor would be handed the old code. */
	g_snprintf(name, sizeof(name), "/proc/self/fd/%d", definition->image);
	definition->library = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
	if (definition->library == NULL)
		close(definition->image);
	definition->library = NULL;
}
