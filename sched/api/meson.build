api_needs = [core_dep, dependency('libmicrohttpd', version: '>= 0.9.74')]

api_lib = static_library('api',
  'api.c',
  'command.c',
  'http.c',
  'jobs.c',
  'metrics.c',
  'request.c',
  'response.c',
  'revocations.c',
  'rounds.c',
  'routes.c',
  'server.c',
  'stats.c',
  dependencies: api_needs)

api_dep = declare_dependency(link_with: api_lib, dependencies: api_needs)
