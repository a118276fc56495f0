tokens_dep = declare_dependency(
  link_with: static_library('tokens', 'http/tokens.c', dependencies: [sodium, spec_dep]),
  dependencies: [sodium, spec_dep])

api_needs = [tokens_dep, view_dep, dependency('gnutls'),
  dependency('libmicrohttpd', version: '>= 0.9.74')]

subdir('routes')

api_dep = declare_dependency(
  link_with: static_library('api', route_sources, 'http/listener.c', 'http/port.c',
    'http/response.c', 'http/tls.c', 'api.c', 'forwarder.c', 'long_responses.c',
    dependencies: api_needs),
  dependencies: api_needs)
