# tests/fuzz/run builds these with clang. Other builds only list them, for clang-tidy.
fuzz_parts = static_library('fuzz-parts', 'samples.c', 'scene.c',
  include_directories: top, dependencies: [glib, jansson, urcu], build_by_default: false)

fuzzers = {
  'answer': [answer_dep, core_dep],
  'condition': [libmuster_dep, spec_dep],
  'frame': [frames_dep],
  'sdk': [libmuster_dep],
  'wire': [wire_dep],
}

foreach name, needs : fuzzers
  executable(name, 'fuzz.c', 'fuzz_' + name + '.c', link_args: '-fsanitize=fuzzer',
    link_with: fuzz_parts, include_directories: top, dependencies: [cmocka, glib, needs],
    build_by_default: false)
endforeach
