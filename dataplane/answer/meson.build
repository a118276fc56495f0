answer_needs = [shm_dep, wire_dep]
answer_lib = static_library('answer',
  'answer.c', 'authenticate.c', 'budget.c', 'checkin.c', 'defer.c', 'fast.c', 'general.c',
  'leases.c', 'pacing.c', 'respond.c', 'returners.c', 'spot_check.c', 'typed_profile.c',
  include_directories: top, dependencies: answer_needs)
answer_dep = declare_dependency(link_with: answer_lib, dependencies: answer_needs)
