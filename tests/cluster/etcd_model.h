/*
 * A model of etcd as its JSON gateway shows it: keys with their history, transactions and leases.
 * test_etcd_model.c holds it to the real one. What it does not model ends the program.
 */
#pragma once

#include "sched/store/etcd/client.h"

struct etcd_model;

/* It tells its quota, and does not hold to it. */
struct etcd_model *etcd_model_create(int64_t quota);
void etcd_model_destroy(struct etcd_model *model);

/* Answers a request to a path such as "kv/txn". `now` is in microseconds, and never goes back. */
json_t *etcd_model_serve(struct etcd_model *model, const char *path, const json_t *request,
                         int64_t now);

/* What a GET of /version or /metrics gives, as a new string. */
char *etcd_model_page(const struct etcd_model *model, const char *path);

/* The first gives a copy, and the second starts that as a restore does. */
struct etcd_model *etcd_model_snapshot(const struct etcd_model *model);
void etcd_model_restore(struct etcd_model *snapshot, bool has_new_id, int64_t now);

/* The members have elected a leader, which gives every lease its whole time again. */
void etcd_model_renew_leases(struct etcd_model *model, int64_t now);

/* A key's present value, or NULL. */
GBytes *etcd_model_value(const struct etcd_model *model, const char *key);
