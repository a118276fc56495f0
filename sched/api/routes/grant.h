/* What a token allows. Routes check it; http/tokens.c finds it for a request. */
#pragma once

#include "sched/spec/job_spec.h"

/* The numbers travel between the nodes of a cluster, so they never change. */
enum role {
	ROLE_ADMIN,
	ROLE_READ,
	ROLE_TENANT,
};

/* It is shorter than a token of musterctl's, so that one in a name's place is refused. */
#define TOKEN_NAME_MAX 40

struct grant {
	enum role role;
	char tenant[JOB_NAME_MAX + 1]; /* with ROLE_TENANT */
	char name[TOKEN_NAME_MAX + 1]; /* of the token, for the audit trail; empty without tokens */
};
