tokens_dep = declare_dependency(
  link_with: static_library('tokens', 'tokens.c', dependencies: [sodium, spec_dep]),
  dependencies: [sodium, spec_dep])

api_needs = [core_dep, tokens_dep, dependency('gnutls'),
  dependency('libmicrohttpd', version: '>= 0.9.74')]

openapi = custom_target(input: 'openapi.yaml', output: 'openapi.c',
  command: [find_program('embed.py'), '@INPUT@', meson.project_version(), '@OUTPUT@'])

api_lib = static_library('api',
  'access.c',
  'api.c',
  'backup.c',
  'command.c',
  'forward.c',
  'http.c',
  'jobs.c',
  'http_port.c',
  'metrics.c',
  'remote.c',
  'request.c',
  'response.c',
  'revocations.c',
  'rounds.c',
  'routes.c',
  'server.c',
  'stats.c',
  'tls.c',
  openapi,
  dependencies: api_needs)

api_dep = declare_dependency(link_with: api_lib, dependencies: api_needs)
