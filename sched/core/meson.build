core_needs = [base_dep, policy_dep, settings_dep, shm_dep, sodium]

# From the bottom layer up.
core_lib = static_library('core',
  'model/attributes.c', 'model/briefings.c', 'model/devices.c', 'model/feed.c', 'model/inputs.c',
  'model/journal.c', 'model/keys.c', 'model/lease.c', 'model/model.c', 'model/seats.c',
  'model/series.c', 'model/tenants.c', 'model/timers.c', 'model/claims.c', 'model/usage.c',
  'model/audit.c',
  'fleet/fleet.c', 'fleet/offenders.c', 'fleet/presence.c', 'fleet/speeds.c', 'fleet/supply.c', 'fleet/suspects.c',
  'rank/charges.c',
  'rank/groups.c', 'rank/host.c', 'rank/job_info.c', 'rank/job_rank.c', 'rank/ranker.c',
  'lifecycle/bindings.c', 'lifecycle/blame.c',
  'lifecycle/changes.c', 'lifecycle/expiry.c', 'lifecycle/leases.c',
  'lifecycle/progress.c', 'lifecycle/tidying.c',
  'plan/budget.c', 'plan/planner.c', 'plan/publish.c', 'plan/quotas.c', 'plan/rejoining.c',
  'place/batch.c', 'place/binder.c', 'place/cycles.c', 'place/give_way.c', 'place/allotments.c',
  'place/preemption.c', 'place/recruiting.c', 'place/stand_ins.c', 'place/sweep.c', 'place/taking.c',
  'commands.c', 'core.c', 'events.c', 'restore.c', 'updates.c',
  dependencies: core_needs)

core_dep = declare_dependency(link_with: core_lib, dependencies: core_needs)
