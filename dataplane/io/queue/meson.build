device_queue_dep = declare_dependency(
  link_with: static_library('device_queue', 'device_queue.c', dependencies: [glib, shm_dep]))
