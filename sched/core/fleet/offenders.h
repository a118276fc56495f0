/*
 * The devices that have misbehaved most of late, for an admin to revoke. No decision depends on
 * this, none of it is stored, and its memory is fixed.
 *
 * Each device is put to a sequential test (CUSUM) for each kind of offence. A fault adds the
 * logarithm of how much likelier it is from a bad device than from an honest one, and doing well
 * takes some off. What is likely from an honest one is learned from the job's other devices. A
 * suspect becomes an offender once chance is ruled out.
 */
#pragma once

#include "sched/core/model/model.h"

enum offence {
	OFFENCE_LOOPING,  /* it checks in far more often than it is told to */
	OFFENCE_FAILING,  /* it fails tasks, or overruns them */
	OFFENCE_SILENT,   /* it is not heard from again, with a seat */
	OFFENCE_IGNORING, /* it leaves offers or bindings unanswered */
	OFFENCE_LYING,    /* it makes absurd claims */
	OFFENCES,
};

/* Ends with NULL. */
extern const char *const offence_names[OFFENCES + 1];

/* Of each kind, the worst so many are kept, for so long after their last offence. */
#define OFFENDERS_MAX 1024
#define OFFENDER_KEEP_MS ((int64_t)3600 * 1000)

/* One device, for one kind of offence. */
struct offender {
	struct device_id id;
	struct device_address address;
	enum offence kind;
	bool is_revoked;
	double count;    /* of offences from `first` to `last`; when looping, of check-ins */
	uint32_t passes; /* how often it did well in that time */
	int64_t first;
	int64_t last;
	/* These are of the last offence, for the kinds that have them. */
	uint32_t job;
	uint32_t told_ms;
	double rate; /* check-ins a second */
	char claim[ATTRIBUTE_NAME_MAX + 1];
	double value;
};

struct offenders *offenders_create(const struct model *model);
void offenders_destroy(struct offenders *offenders);

/* Judges the offers whose time is up, and forgets old offenders. */
void offenders_tick(struct offenders *offenders);

/* For a live lease that is about to end: done, or else failed, silent or expired. No other reason
 * is the device's fault. */
void offenders_note_done(struct offenders *offenders, const struct lease *lease);
void offenders_note_lost(struct offenders *offenders, const struct lease *lease,
                         enum gone_reason reason);

/* For a binding that was offered to its device. To decline is to answer. */
void offenders_note_binding(struct offenders *offenders, const struct lease *binding,
                            bool is_answered);

/* For each ACCEPT, whatever comes of it. */
void offenders_note_accept(struct offenders *offenders, const struct device_id *id);

void offenders_note_spot_check(struct offenders *offenders, const struct sighting *check);

/* For a claim that no honest device makes. `name` is an attribute's, "speed" or "took". */
void offenders_note_claim(struct offenders *offenders, const struct device_id *id,
                          const struct device_address *address, const char *name, double value);

void offenders_note_revoked(struct offenders *offenders, const struct device_id *id,
                            bool is_revoked);

/* How many of that kind are not revoked. */
uint32_t offenders_count(const struct offenders *offenders, enum offence kind);

/* NULL if the device is not listed for that kind. */
const struct offender *offenders_find(const struct offenders *offenders, enum offence kind,
                                      const struct device_id *id);

/* An array of struct offender, of one kind or with OFFENCES of all. The kinds take turns, each with
 * its worst first, and the revoked come last. */
GArray *offenders_list(const struct offenders *offenders, enum offence kind);
