project('muster', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: [
    'c_std=c17', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized',
  ])

cc = meson.get_compiler('c')
sanitized = get_option('b_sanitize') != 'none'

add_project_arguments(
  '-D_GNU_SOURCE', '-DMUSTER_VERSION="@0@"'.format(meson.project_version()),
  '-DMUSTER_DEBUG_ASSERTS=' + sanitized.to_string('1', '0'),
  '-Wshadow', '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wvla', '-Wformat=2',
  language: 'c')

# Every include names its folder from the top, so a file's imports show what it depends on.
top = include_directories('.')

dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system')
glib = dependency('glib-2.0', version: '>= 2.68', include_type: 'system')
jansson = dependency('jansson')
libm = cc.find_library('m')
sodium = dependency('libsodium')
threads = dependency('threads')
urcu = dependency('liburcu-qsbr')
xxhash = dependency('libxxhash')

subdir('tests/threads')
subdir('shm')
subdir('dataplane')
subdir('sched')
subdir('tools')
subdir('tests')
