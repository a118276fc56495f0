subdir('wire')
subdir('answer')
subdir('net')
subdir('io')

dataplane_dep = declare_dependency(
  link_with: static_library('dataplane', 'dataplane.c', 'worker.c',
    link_with: drivers, include_directories: top, dependencies: [get_variable('answer_dep', []), glib, get_variable('shm_dep', []), sodium, threads, urcu]),
  dependencies: [glib, get_variable('shm_dep', [])])
