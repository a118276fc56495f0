/*
 * /v1/stats, and /metrics, which shows the same figures in Prometheus's text format. The only names
 * in labels that users chose are a cluster's and a bounded number of tenants', which need no
 * escaping.
 */
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "sched/api/routes/routes.h"
#include "sched/spec/number.h"

#define REPLY_PREFIX "reply_"

/* Long enough that a scrape every minute misses no step. */
#define DEFAULT_PERIOD_MS 60000

static void set_seconds(json_t *object, const char *key, int64_t microseconds)
{
	int64_t milliseconds = microseconds / G_TIME_SPAN_MILLISECOND;

	json_object_set_new(object, key, json_real((double)milliseconds / 1000));
}

static json_t *describe_worker(const struct worker_counters *counters)
{
	static const enum counter shown[] = {COUNT_RECEIVED, COUNT_SENT,        COUNT_CHECKINS,
	                                     COUNT_POLLS,    COUNT_EMPTY_POLLS, COUNT_IDLE_NS};
	json_t *worker = json_object();

	for (size_t i = 0; i < G_N_ELEMENTS(shown); i++)
		view_put_count(worker, counter_name(shown[i]), counters->counts[shown[i]]);
	return worker;
}

static void add_port(json_t *stats, const struct port_status *status)
{
	struct port_condition now = port_status_get(status);
	json_t *drops = json_object();
	json_t *events = json_object();

	for (enum port_drop drop = 0; drop < PORT_DROPS; drop++)
		view_put_count(drops, port_drop_name(drop), status->drops[drop]);
	for (enum port_event event = 0; event < PORT_EVENTS; event++)
		view_put_count(events, port_event_name(event), status->events[event]);
	json_object_set_new(stats, "port",
	                    json_pack("{ss ss? so}", "state", port_state_name(now.state), "cause",
	                              port_state_is_down(now.state) ? now.cause : NULL,
	                              "speed_mbps",
	                              now.speed > 0 ? json_integer(now.speed) : json_null()));
	json_object_set_new(stats, "port_dropped", drops);
	json_object_set_new(stats, "port_events", events);
}

/* A key that nobody uses shows as 0, and one that is no longer accepted is left out. */
static json_t *describe_key_requests(const struct shm *shm)
{
	uint8_t numbers[FLEET_KEYS_MAX];
	size_t count = shm_key_numbers(shm, numbers);
	json_t *requests = json_object();

	for (size_t i = 0; i < count; i++) {
		g_autofree char *name = g_strdup_printf("%u", numbers[i]);

		view_put_count(requests, name, shm_key_requests(shm, numbers[i]));
	}
	return requests;
}

void stats_add_workers(json_t *stats, const struct shm *shm)
{
	json_t *replies = json_object();
	json_t *dropped = json_object();
	json_t *workers = json_array();

	for (enum counter counter = 0; counter < COUNTER_KINDS; counter++) {
		const char *name = counter_name(counter);

		if (g_str_has_prefix(name, REPLY_PREFIX))
			view_put_count(replies, name + strlen(REPLY_PREFIX),
			               shm_count(shm, counter));
		else
			view_put_count(stats, name, shm_count(shm, counter));
	}
	for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++)
		view_put_count(dropped, drop_reason_name(reason), shm_drops(shm, reason));
	for (unsigned i = 0; i < shm->worker_count; i++)
		json_array_append_new(workers, describe_worker(shm->channels[i].counters));
	json_object_set_new(stats, "key_requests", describe_key_requests(shm));
	json_object_set_new(stats, "replies", replies);
	json_object_set_new(stats, "dropped", dropped);
	add_port(stats, &shm->port);
	json_object_set_new(stats, "drained", json_boolean(shm_is_drained(shm)));
	json_object_set_new(stats, "workers", workers);
}

static void add_control(json_t *stats, const struct control_status *status, int64_t period)
{
	int64_t now = g_get_monotonic_time();
	int64_t since = now - MIN(period, now / G_TIME_SPAN_MILLISECOND) * G_TIME_SPAN_MILLISECOND;
	int64_t longest_step = peaks_greatest_since(&status->step_cpu, since);

	view_put_count(stats, "commits", status->commits.stored);
	/* A leader that cannot commit may lose the lead, and its term's counts with it. */
	view_put_count(stats, "commit_failures",
	               status->etcd != NULL ? status->etcd->commit_failures
	                                    : status->commits.failed);
	set_seconds(stats, "commit_time",
	            (int64_t)(status->commits.times.sum * G_TIME_SPAN_SECOND));
	json_object_set_new(stats, "longest_step",
	                    json_real((double)longest_step / G_TIME_SPAN_SECOND));
	view_put_count(stats, "stalls", status->stalls);
	set_seconds(stats, "uptime", now - status->started);
	json_object_set_new(stats, "version", json_string(MUSTER_VERSION));
}

static json_t *describe_core(const struct route_args *args)
{
	json_t *longest_wait = view_longest_wait(args->progress, args->core);

	if (longest_wait == NULL)
		return NULL;

	json_t *stats = view_stats(args->core);

	json_object_set_new(stats, "longest_wait", longest_wait);
	json_object_set_new(stats, "tenants",
	                    view_tenants(args->core, command_tenant(args->command)));
	return stats;
}

json_t *show_stats(const struct route_args *args)
{
	json_t *stats = context_may_read_core(args->context) ? describe_core(args) : json_object();

	if (stats == NULL)
		return NULL;
	stats_add_workers(stats, args->context->shm);
	add_control(stats, args->context->status, args->command->period ?: DEFAULT_PERIOD_MS);
	return stats;
}

/* A name that ends in _total is a counter, and any other a gauge. */
struct metric {
	const char *name;
	const char *key; /* in the stats */
	const char *help;
	const char *label; /* for a key that holds an object: a sample for each member */
	double divisor;    /* 0: none */
};

static const struct metric server_metrics[] = {
	{"checkins_total", "checkins", .help = "Check-ins received."},
	{"accepts_total", "accepts", .help = "ACCEPTs received."},
	{"pings_total", "pings", .help = "PINGs received."},
	{"reports_total", "reports", .help = "REPORTs received."},
	{"leaves_total", "leaves", .help = "LEAVEs received."},
	{"replies_total", "replies", "Replies to devices.", .label = "reply"},
	{"dropped_packets_total", "dropped", "Packets dropped.", .label = "reason"},
	{"port_dropped_packets_total", "port_dropped", "Packets that the card or a socket lost.",
         .label = "reason"},
	{"port_events_total", "port_events",
         "Link changes, resets, removals and failed recoveries.", .label = "event"},
	{"port_up", "port_up", .help = "0 while the link is down, or the card is reset or gone."},
	{"port_speed_bytes", "port_speed", .help = "The link's speed, in bytes a second."},
	{"bad_tickets_total", "bad_tickets", .help = "Tickets forged, expired or another's."},
	{"key_requests_total", "key_requests", "Authentic requests, by their fleet key's number.",
         .label = "key"},
	{"bad_keys_total", "bad_keys", .help = "Requests with no key, a wrong one, or altered."},
	{"stale_requests_total", "stale_requests", .help = "Requests without a recent clock."},
	{"replays_total", "replays", .help = "Authentic requests that were seen before."},
	{"revoked_requests_total", "revoked_requests", .help = "Requests of revoked devices."},
	{"encrypted_requests_total", "encrypted_requests", .help = "Requests that came encrypted."},
	{"clear_refusals_total", "clear_refusals",
         .help = "Requests that were refused because they were not encrypted."},
	{"id_conflicts_total", "id_conflicts", .help = "Holders' ids heard from another address."},
	{"ring_full_total", "ring_full", .help = "Requests put off by a full ring."},
	{"evictions_total", "evictions", .help = "Devices pushed out of a full waiting room."},
	{"neighbour_replies_total", "neighbour_replies", .help = "ARP and discovery replies."},
	{"echo_replies_total", "echo_replies", .help = "ICMP echo replies."},
	{"xdp_received_total", "xdp_received",
         .help = "Frames received through AF_XDP on a shared card."},
	{"waiting_devices", "waiting", .help = "Devices in the waiting room."},
	{"live_devices", "live_devices", .help = "Estimated size of the live fleet."},
	{"offenders", "offenders", "Devices that misbehave and are not revoked.", .label = "kind"},
	{"leases", "leases", .help = "Seats that are held or running."},
	{"bindings", "bindings", .help = "Seats set aside for a device that has not accepted."},
	{"tombstones", "tombstones", .help = "Ended leases that are still kept."},
	{"lease_limit", "lease_limit", .help = "The most leases, bindings and tombstones."},
	{"series", "series", .help = "Series that are kept."},
	{"series_memory_bytes", "series_memory", .help = "Memory that all their history takes."},
	{"series_memory_limit_bytes", "series_memory_limit", .help = "The most that it may take."},
	{"audit_memory_bytes", "audit_memory", .help = "Memory that the audit trail takes."},
	{"audit_dropped_total", "audit_dropped",
         .help = "Entries of the audit trail that went early, for lack of memory."},
	{"longest_wait_seconds", "longest_wait", .help = "Age of the oldest round yet to fill."},
	{"jobs", "jobs", "Registered jobs.", .label = "state"},
	{"round_events_total", "rounds", "Rounds opened and closed.", .label = "event"},
	{"seat_events_total", "seats", "Seats assigned, reported, lost and preempted.",
         .label = "event"},
	{"plans_total", "plans", .help = "Plans published."},
	{"policy_errors_total", "policy_errors", .help = "Results of policies that were refused."},
	{"commits_total", "commits", .help = "Commits to the store."},
	{"commit_failures_total", "commit_failures", .help = "Commits that failed."},
	{"etcd_size_bytes", "etcd_size", .help = "etcd's file, which its quota limits."},
	{"etcd_used_bytes", "etcd_used", .help = "The part of that file that is in use."},
	{"etcd_quota_bytes", "etcd_quota", .help = "The size at which etcd refuses writes."},
	{"etcd_compactions_total", "etcd_compactions", .help = "Compactions of etcd by this node."},
	{"etcd_compaction_failures_total", "etcd_compaction_failures",
         .help = "Compactions of etcd that were refused, or failed."},
	{"longest_step_seconds", "longest_step",
         .help = "The most processor time that a step took in the last minute."},
	{"stalls_total", "stalls", .help = "Stalls of the control thread."},
	{"uptime_seconds", "uptime", .help = "Time since musterd started."},
	{"drained", "drained", .help = "1 while this server is drained, and makes no new offers."},
	{"reload_refused", "reload_refused", .help = "1 from a refused reload until one succeeds."},
	{"certificate_start_timestamp_seconds", "certificate_starts",
         "When a certificate became valid.", .label = "certificate"},
	{"certificate_expiry_timestamp_seconds", "certificate_ends",
         "When a certificate, or the first in its chain, expires.", .label = "certificate"},
	{"cluster_leader", "leads",
         "1 at the node that decides for its cluster, and 0 at the others.",
         .label = "cluster_name"},
	{"healthy", "healthy", .help = "1 while the port is up, and decisions are stored."},
};

static const struct metric worker_metrics[] = {
	{"worker_received_packets_total", "received", .help = "Packets received."},
	{"worker_sent_packets_total", "sent", .help = "Packets sent."},
	{"worker_polls_total", "polls", .help = "Polls for packets."},
	{"worker_empty_polls_total", "empty_polls", .help = "Polls that found no packet."},
	{"worker_idle_seconds_total", "idle_ns", "Time without packets.", .divisor = 1e9},
};

static const struct metric tenant_metrics[] = {
	{"tenant_jobs", "jobs", .help = "A tenant's unfinished jobs."},
	{"tenant_leases", "leases", .help = "A tenant's seats that are bound, held or running."},
	{"tenant_free_seats", "free_seats", .help = "A tenant's seats that wait for a device."},
	{"tenant_max_jobs", "max_jobs", .help = "A tenant's quota of jobs, if it has one."},
	{"tenant_max_leases", "max_leases", .help = "A tenant's quota of leases, if it has one."},
	{"tenant_max_priority", "max_priority",
         .help = "The highest priority that a tenant may give, if there is one."},
	{"tenant_refusals_total", "refusals",
         .help = "Jobs and updates that a tenant's quota refused."},
	{"tenant_seat_events_total", "seats",
         "A tenant's seats assigned, reported, lost and preempted.", .label = "event"},
};

static void write_heading(GString *text, const struct metric *metric)
{
	g_string_append_printf(text, "# HELP muster_%s %s\n# TYPE muster_%s %s\n", metric->name,
	                       metric->help, metric->name,
	                       g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge");
}

static void write_sample(GString *text, const struct metric *metric, const char *label,
                         const char *member, const json_t *value)
{
	double number = json_number_value(value) / (metric->divisor != 0 ? metric->divisor : 1);
	char digits[NUMBER_TEXT_SIZE];

	g_string_append_printf(text, "muster_%s", metric->name);
	if (label != NULL)
		g_string_append_printf(text, "{%s=\"%s\"}", label, member);
	g_string_append_printf(text, " %s\n", number_format(number, digits));
}

static void write_server_metric(GString *text, const struct metric *metric, json_t *value)
{
	const char *member;
	json_t *count;

	if (value == NULL || (metric->label != NULL && json_object_size(value) == 0))
		return;
	write_heading(text, metric);
	if (metric->label == NULL)
		write_sample(text, metric, NULL, NULL, value);
	json_object_foreach(value, member, count)
		write_sample(text, metric, metric->label, member, count);
}

static void write_worker_metric(GString *text, const struct metric *metric, const json_t *workers)
{
	size_t index;
	json_t *worker;

	write_heading(text, metric);
	json_array_foreach(workers, index, worker) {
		g_autofree char *number = g_strdup_printf("%zu", index);

		write_sample(text, metric, "worker", number, json_object_get(worker, metric->key));
	}
}

static void write_tenant_metric(GString *text, const struct metric *metric, json_t *tenants)
{
	const char *name;
	const char *member;
	json_t *tenant;
	json_t *count;
	g_autoptr(GString) samples = g_string_new(NULL);

	json_object_foreach(tenants, name, tenant) {
		json_t *value = json_object_get(tenant, metric->key);

		if (json_is_number(value))
			write_sample(samples, metric, "tenant", name, value);
		json_object_foreach(value, member, count)
			g_string_append_printf(
				samples,
				"muster_%s{tenant=\"%s\",%s=\"%s\"} %" JSON_INTEGER_FORMAT "\n",
				metric->name, name, metric->label, member,
				json_integer_value(count));
	}
	if (samples->len > 0)
		write_heading(text, metric);
	g_string_append(text, samples->str);
}

static void write_histogram(GString *text, const char *name, const char *help,
                            const struct histogram *histogram, unsigned parts)
{
	char digits[NUMBER_TEXT_SIZE];
	uint64_t count = 0;

	g_string_append_printf(text, "# HELP %s %s\n# TYPE %s histogram\n", name, help, name);
	for (unsigned i = 0; i <= HISTOGRAM_BOUNDS; i++) {
		const char *bound = i < HISTOGRAM_BOUNDS
		                            ? number_format(histogram_bound(parts, i), digits)
		                            : "+Inf";

		count += histogram->counts[i];
		g_string_append_printf(text, "%s_bucket{le=\"%s\"} %" PRIu64 "\n", name, bound,
		                       count);
	}
	g_string_append_printf(text, "%s_sum %s\n%s_count %" PRIu64 "\n", name,
	                       number_format(histogram->sum, digits), name, count);
}

static void write_histograms(GString *text, const struct api_context *context)
{
	write_histogram(text, "muster_commit_duration_seconds", "Time that a commit took.",
	                &context->status->commits.times, COMMIT_TIME_PARTS);
	write_histogram(text, "muster_step_duration_seconds",
	                "Time that a step of the control thread took.",
	                &context->status->step_times, STEP_TIME_PARTS);
	if (context_may_read_core(context))
		write_histogram(text, "muster_round_fill_seconds",
		                "Time from a round's opening until every seat was taken.",
		                core_fill_times(context->core), FILL_TIME_PARTS);
}

/* The process's own metrics have the names that every Prometheus client gives them. */
static void write_process(GString *text)
{
	struct timespec spent = {0};
	g_autofree char *pages = NULL;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &spent);
	g_string_append_printf(text,
	                       "# HELP process_cpu_seconds_total User and system CPU time.\n"
	                       "# TYPE process_cpu_seconds_total counter\n"
	                       "process_cpu_seconds_total %ld.%09ld\n",
	                       spent.tv_sec, spent.tv_nsec);
	if (!g_file_get_contents("/proc/self/statm", &pages, NULL, NULL))
		return;
	g_string_append_printf(text,
	                       "# HELP process_resident_memory_bytes Resident memory.\n"
	                       "# TYPE process_resident_memory_bytes gauge\n"
	                       "process_resident_memory_bytes %" PRIu64 "\n",
	                       g_ascii_strtoull(pages + strcspn(pages, " "), NULL, 10) *
	                               getpagesize());
}

static void add_etcd(json_t *stats, const struct etcd_figures *etcd)
{
	view_put_count(stats, "etcd_compactions", etcd->compactions);
	view_put_count(stats, "etcd_compaction_failures", etcd->compaction_failures);
	if (etcd->quota == 0)
		return;
	view_put_count(stats, "etcd_size", etcd->size);
	view_put_count(stats, "etcd_used", etcd->used);
	view_put_count(stats, "etcd_quota", etcd->quota);
}

static void add_settings(json_t *stats, const struct api_context *context)
{
	const struct reloader *reloader = &context->reloader;
	json_auto_t *settings =
		reloader->describe != NULL ? reloader->describe(reloader->owner) : NULL;
	const char *cluster = json_string_value(json_object_get(settings, "cluster.name"));
	json_t *starts = json_object();
	json_t *ends = json_object();
	const char *key;
	json_t *value;

	json_object_foreach(settings, key, value) {
		if (!g_str_has_suffix(key, VALIDITY_SUFFIX) || !json_is_array(value))
			continue;

		size_t length = strlen(key) - strlen(VALIDITY_SUFFIX);

		json_object_setn(starts, key, length, json_array_get(value, 0));
		json_object_setn(ends, key, length, json_array_get(value, 1));
	}
	json_object_set_new(stats, "certificate_starts", starts);
	json_object_set_new(stats, "certificate_ends", ends);
	if (cluster != NULL)
		json_object_set_new(
			stats, "leads",
			json_pack("{si}", cluster,
		                  context->kind == API_LEADER && context_may_read_core(context)));
}

static void add_gauges(json_t *stats, const struct api_context *context)
{
	struct port_condition port = port_status_get(&context->shm->port);
	bool is_up = !port_state_is_down(port.state);
	const _Atomic bool *is_refused = context->reloader.is_refused;

	json_object_set_new(stats, "reload_refused",
	                    json_integer(is_refused != NULL && *is_refused));
	json_object_set_new(stats, "healthy",
	                    json_integer(is_up && context->status->trouble == NULL));
	json_object_set_new(stats, "port_up", json_integer(is_up));
	json_object_set_new(stats, "drained", json_integer(shm_is_drained(context->shm)));
	if (context->status->etcd != NULL)
		add_etcd(stats, context->status->etcd);
	if (port.speed > 0)
		json_object_set_new(stats, "port_speed", json_real(port.speed * 1e6 / 8));
}

json_t *show_metrics(const struct route_args *args)
{
	const struct api_context *context = args->context;
	static const struct metric build = {"build_info", .help = "The version, as a label."};
	json_auto_t *stats = show_stats(args);
	json_auto_t *one = json_integer(1);
	g_autoptr(GString) text = g_string_new(NULL);

	if (stats == NULL)
		return NULL;
	add_gauges(stats, context);
	add_settings(stats, context);
	write_heading(text, &build);
	write_sample(text, &build, "version", MUSTER_VERSION, one);
	for (size_t i = 0; i < G_N_ELEMENTS(server_metrics); i++)
		write_server_metric(text, &server_metrics[i],
		                    json_object_get(stats, server_metrics[i].key));
	for (size_t i = 0; i < G_N_ELEMENTS(worker_metrics); i++)
		write_worker_metric(text, &worker_metrics[i], json_object_get(stats, "workers"));
	for (size_t i = 0; i < G_N_ELEMENTS(tenant_metrics); i++)
		write_tenant_metric(text, &tenant_metrics[i], json_object_get(stats, "tenants"));
	write_histograms(text, context);
	write_process(text);
	return json_string(text->str);
}
