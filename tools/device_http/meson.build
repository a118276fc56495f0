device_http_needs = [api_dep, dataplane_dep, device_queue_dep]

device_http_dep = declare_dependency(
  link_with: static_library('device_http', 'device_http.c', dependencies: device_http_needs),
  dependencies: device_http_needs)
