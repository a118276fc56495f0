# tests/fuzz/run builds these with clang. Other builds only list them, for clang-tidy.
samples_dep = declare_dependency(sources: 'samples.c', dependencies: wire_dep)
small_rings_dep = declare_dependency(sources: 'small_rings.c', link_args: '-Wl,--wrap=ring_create')
scene_dep = declare_dependency(sources: 'scene.c', dependencies: [small_rings_dep, turn_dep])
pair_dep = declare_dependency(
  sources: ['connection.c', 'pair/devices.c', 'pair/memory_link.c', 'pair/pair.c'],
  link_args: '-Wl,--wrap=clock_gettime,--wrap=g_get_monotonic_time,--wrap=randombytes_buf',
  dependencies: [answer_dep, cluster_dep, small_rings_dep])

fuzzers = {
  'answer': [answer_dep, samples_dep, scene_dep],
  'api': [api_dep, declare_dependency(sources: 'connection.c'), scene_dep],
  'condition': [libmuster_dep, spec_dep],
  'fast': [answer_fixture_dep, samples_dep, small_rings_dep],
  'frame': [frames_dep, io_frames_dep],
  'link': [pair_dep],
  'records': [pair_dep],
  'sdk': [libmuster_dep, samples_dep],
  'wire': [samples_dep, typed_dep],
}

foreach name, needs : fuzzers
  executable(name, 'fuzz.c', 'fuzz_' + name + '.c', link_args: '-fsanitize=fuzzer',
    include_directories: top, dependencies: [cmocka, glib, needs], build_by_default: false)
endforeach
