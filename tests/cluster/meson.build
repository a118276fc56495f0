# See cluster.h. Each line is one file's: threads.c, descriptors.c, sockets.c, gateway.c, leaders.c,
# clients.c, process.c and test_faults.c.
cluster_seams = []
foreach name : '''
  clock_gettime g_cond_broadcast g_cond_signal g_cond_wait g_cond_wait_until g_get_monotonic_time
    g_get_real_time g_mutex_lock g_mutex_unlock g_thread_join g_thread_new g_thread_try_new g_usleep
    pthread_self randombytes_buf
  close epoll_create1 epoll_ctl eventfd eventfd_read eventfd_write poll ppoll
  accept4 bind connect getsockname gnutls_handshake gnutls_record_recv gnutls_record_send listen
    setsockopt socket
  curl_easy_cleanup curl_easy_getinfo curl_easy_init curl_easy_perform curl_easy_setopt
  api_act api_respond committer_begin log_index_copy_oldest standby_lend term_begin term_has_hung
    turn_start
  listener_source listener_start listener_stop
  code_hello
  broken
'''.split()
  cluster_seams += '-Wl,--wrap=' + name
endforeach

etcd_model = declare_dependency(sources: files('etcd_model.c'), dependencies: etcd_dep)

three_nodes = declare_dependency(
  sources: files('clients.c', 'commits.c', 'coroutine.c', 'descriptors.c', 'faults.c', 'gateway.c',
                 'heartbeats.c', 'leaders.c', 'process.c', 'restores.c', 'sockets.c', 'threads.c'),
  link_args: cluster_seams)

unit_tests += {
  'cluster/etcd_model': [etcd_model, real_etcd],
  'cluster/faults': [three_nodes, etcd_model, world_dep, cluster_dep],
}
