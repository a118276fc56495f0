tokens_dep = declare_dependency(
  link_with: static_library('tokens', 'http/tokens.c', dependencies: [sodium, spec_dep]),
  dependencies: [sodium, spec_dep])

api_needs = [core_dep, tokens_dep, dependency('gnutls'),
  dependency('libmicrohttpd', version: '>= 0.9.74')]

openapi = custom_target(input: 'openapi.yaml', output: 'openapi.c',
  command: [find_program('embed.py'), '@INPUT@', meson.project_version(), '@OUTPUT@'])

api_sources = files(
  'routes/command.c', 'routes/jobs.c', 'routes/routes.c', 'routes/server.c', 'routes/stats.c',
  'http/listener.c', 'http/port.c', 'http/response.c', 'http/tls.c',
  'api.c', 'forwarder.c')

api_dep = declare_dependency(
  link_with: static_library('api', api_sources, openapi, dependencies: api_needs),
  dependencies: api_needs)
