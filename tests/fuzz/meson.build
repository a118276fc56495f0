# tests/fuzz/run builds these with clang. Other builds only list them, for clang-tidy.
fuzzers = {
  'condition': [libmuster_dep, spec_dep],
  'frame': [frames_dep],
}

foreach name, needs : fuzzers
  executable(name, 'fuzz.c', 'fuzz_' + name + '.c', link_args: '-fsanitize=fuzzer',
    include_directories: top, dependencies: [cmocka, glib, needs], build_by_default: false)
endforeach
