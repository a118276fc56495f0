#include "tools/musterctl/commands.h"

#include "tools/musterctl/output.h"

#define ROUND TAKES(OPTION_ROUND)
#define DEMAND TAKES(OPTION_DEMAND)

const struct command commands[] = {
	{"job", "submit", "FILE...", TAKES(OPTION_IGNORE_UNKNOWN) | TAKES(OPTION_CHECK), job_submit,
         "Register the jobs in YAML or JSON files; - is standard input"},
	{"job", "list", "", 0, job_list, "List the jobs"},
	{"job", "show", "JOB", 0, job_show, "Show a job's spec, progress and estimates"},
	{"job", "explain", "JOB", 0, job_explain, "Say why a job waits, and for how long"},
	{"job", "finish", "JOB", 0, job_finish, "Finish a job, and end its open round"},
	{"job", "key", "JOB", 0, job_key, "Print the key that checks a device's proof"},
	{"round", "open", "JOB", ROUND | DEMAND, round_open,
         "Open the next round, unless one is open"},
	{"round", "list", "JOB", 0, round_list, "List a job's rounds"},
	{"round", "show", "JOB", ROUND, round_show, "Show a round"},
	{"round", "wait", "JOB", ROUND | TAKES(OPTION_UNTIL) | TAKES(OPTION_TIMEOUT), round_wait,
         "Wait for a round; exit with 1 if it fails or time runs out"},
	{"round", "follow", "JOB", ROUND, round_follow,
         "Print each seat as it changes, until the round closes"},
	{"round", "seats", "JOB", ROUND, round_seats, "List a round's seats and their devices"},
	{"round", "confirm", "JOB SEAT", ROUND | TAKES(OPTION_FAILED) | TAKES(OPTION_ATTEMPT),
         round_confirm, "Count a seat's result, or reject it"},
	{"round", "resize", "JOB", ROUND | DEMAND, round_resize,
         "Change a round's demand to --demand"},
	{"round", "seal", "JOB", ROUND, round_seal,
         "Give out no more seats, and let leases run on"},
	{"round", "end", "JOB", ROUND, round_end, "End a round now"},
	{"key", "new", "FILE", TAKES(OPTION_NUMBER), key_new, "Make a fleet key"},
	{"key", "device", "", TAKES(OPTION_FLEET_KEY) | TAKES(OPTION_ID), key_device,
         "Print the key of the device --id, under --fleet-key"},
	{"key", "revoke", "ID", 0, key_revoke, "Shut a device out, and take its seat away"},
	{"key", "reinstate", "ID", 0, key_reinstate, "Let a revoked device in again"},
	{"key", "revoked", "", 0, key_revoked, "List the revoked devices"},
	{"token", "new", "FILE ROLE", 0, token_new,
         "Add a token to musterd's file: admin, read or tenant:NAME"},
	{"trace", "record", "FOLDER", TAKES(OPTION_DURATION), trace_record,
         "Save a sample of the arrivals, and the jobs, for muster-sim"},
	{NULL, "plan", "", 0, server_plan, "Show the open rounds, best first, and the job groups"},
	{NULL, "supply", "CONDITION", 0, server_supply,
         "Estimate how many devices meet a condition"},
	{NULL, "stats", "", 0, server_stats, "Show the server's counters"},
	{NULL, "top", "", TAKES(OPTION_INTERVAL) | TAKES(OPTION_ONCE), server_top,
         "Watch rates, workers, drops and open rounds"},
	{NULL, "cluster", "", 0, server_cluster, "Show the leader, the nodes and each plan's age"},
	{NULL, "reload", "", 0, server_reload, "Make musterd read its configuration again"},
	{NULL, "backup", "FILE", 0, server_backup, "Save a copy of the running server's state"},
	{0},
};

bool show_answer(const struct invocation *call, json_t *answer, void (*print)(json_t *answer))
{
	if (answer == NULL)
		return false;
	(call->json ? output_json : print)(answer);
	json_decref(answer);
	return true;
}
