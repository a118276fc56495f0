# The top reads this first, so that in ThreadSanitizer's build all else links the annotations.
# Other builds declare the two targets but never make them: the linter needs their flags.
with_tsan = get_option('b_sanitize') == 'thread'

# The sanitizer cannot follow the bare barriers of DPDK's ring, so it gets the variant with C11's
# atomics. It ignores fences, and `suppressions` has the one place that needs them.
add_project_arguments(with_tsan ? ['-DRTE_USE_C11_MEM_MODEL', '-Wno-tsan'] : [], language: 'c')

wraps = []
foreach name : [
  'g_atomic_rc_box_release_full',
  'g_cond_wait', 'g_cond_wait_until', 'g_mutex_lock', 'g_mutex_unlock', 'urcu_qsbr_barrier',
  'urcu_qsbr_call_rcu', 'urcu_qsbr_quiescent_state', 'urcu_qsbr_thread_offline',
  'urcu_qsbr_unregister_thread',
]
  wraps += '-Wl,--wrap=' + name
endforeach

annotations = declare_dependency(link_args: wraps, link_with: shared_library(
  'annotations', 'annotations.c',
  include_directories: top, dependencies: [glib, urcu], build_by_default: false))
race = executable('race', 'race.c', dependencies: [glib, annotations], build_by_default: false)

if with_tsan
  glib = declare_dependency(dependencies: [glib, annotations])
  urcu = [urcu, annotations]
  test('threads/race', race, should_fail: true)
endif
