openapi = custom_target(input: 'openapi.yaml', output: 'openapi.c',
  command: [find_program('embed.py'), '@INPUT@', meson.project_version(), '@OUTPUT@'])

route_sources = [files('audit.c', 'descriptions.c', 'command.c', 'drain.c', 'jobs.c', 'routes.c', 'series.c', 'server.c', 'stats.c'), openapi]
