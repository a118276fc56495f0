typed_needs = [sodium, dependency('libutf8proc')]

# Hidden, so that libmuster exports nothing of it.
typed_library = static_library('typed', 'typed_value.c',
  include_directories: top, dependencies: typed_needs, gnu_symbol_visibility: 'hidden')

typed_dep = declare_dependency(
  link_with: typed_library, include_directories: top, dependencies: sodium)
