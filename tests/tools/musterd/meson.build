config_reader = declare_dependency(sources: files(
  '../../../sched/core/settings.c',
  '../../../tools/musterd/config.c',
  '../../../tools/musterd/config_policies.c'))

unit_tests += {'tools/musterd/config': [config_reader, formats_dep, shm_dep]}
