tokens_dep = declare_dependency(
  link_with: static_library('tokens', 'http/tokens.c', dependencies: [sodium, spec_dep]),
  dependencies: [sodium, spec_dep])

api_needs = [core_dep, tokens_dep, dependency('gnutls'),
  dependency('libmicrohttpd', version: '>= 0.9.74')]

openapi = custom_target(input: 'openapi.yaml', output: 'openapi.c',
  command: [find_program('embed.py'), '@INPUT@', meson.project_version(), '@OUTPUT@'])

api_lib = static_library('api',
  'http/access.c',
  'api.c',
  'backup.c',
  'routes/command.c',
  'forwarder.c',
  'http/listener.c',
  'routes/jobs.c',
  'http/port.c',
  'routes/metrics.c',
  'remote.c',
  'routes/request.c',
  'http/response.c',
  'routes/revocations.c',
  'routes/rounds.c',
  'routes/routes.c',
  'routes/server.c',
  'routes/stats.c',
  'http/tls.c',
  openapi,
  dependencies: api_needs)

api_dep = declare_dependency(link_with: api_lib, dependencies: api_needs)
