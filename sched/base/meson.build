base_dep = declare_dependency(
  link_with: static_library('base', 'expiring_set.c', 'pqueue.c', 'slicer.c',
    include_directories: top, dependencies: [glib, libm]),
  include_directories: top, dependencies: [glib, libm])
