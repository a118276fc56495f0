# Hidden, so that libmuster exports nothing of it.
wire_lib = static_library('wire',
  'auth.c', 'proof.c', 'reply.c', 'request.c', 'siphash.c', 'ticket.c',
  include_directories: top, dependencies: sodium, gnu_symbol_visibility: 'hidden')
wire_dep = declare_dependency(link_with: wire_lib, include_directories: top, dependencies: sodium)
