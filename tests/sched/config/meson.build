unit_tests += {'sched/config/settings': [settings_dep]}
