# Prometheus alert rules for musterd. Scrape every node of a cluster under one job name.
#
# Only a cluster's leader has the scheduler's metrics. muster_cluster_leader is 1 there, 0 at the other
# nodes, and absent on a single server.
groups:
  - name: muster
    rules:
      - alert: MusterDown
        expr: >-
          up{job="muster"} == 0
          or (up == 0 and on (job, instance) max_over_time(muster_build_info[7d]))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: musterd is down, its control thread has stalled, or the token is wrong.

      - alert: MusterCannotStore
        expr: >-
          muster_healthy == 0 unless muster_port_up == 0
          unless on (job, instance) muster_cluster_leader == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gives no seats and takes no reports"
          description: /healthz has the cause, which is often a full disk.

      - alert: MusterNoLeader
        expr: max by (job, cluster_name) (muster_cluster_leader + on (job, instance) group_left muster_healthy) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The cluster {{ $labels.cluster_name }} gives no seats and takes no reports"
          description: No node decides. /healthz has the cause, which is often an etcd that is full or has no quorum.

      - alert: MusterNodeCutOff
        expr: >-
          (muster_cluster_leader == 0
          and on (job, instance) (muster_healthy == 0 unless muster_port_up == 0))
          and on (job, cluster_name) (muster_cluster_leader + on (job, instance) group_left muster_healthy > 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} tells devices to wait, while its cluster serves"
          description: It does not reach the leader or etcd, or is still catching up. /healthz says which.

      - alert: MusterPortDown
        expr: muster_port_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The port of {{ $labels.instance }} is down"
          description: Its link is lost, or its card is gone or will not start. /healthz says which.

      - alert: MusterPortUnstable
        expr: increase(muster_port_events_total{event="link_change"}[30m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "The port of {{ $labels.instance }} keeps going down"
          description: The log says whether its link is lost or its card is reset.

      - alert: MusterPortOverflows
        expr: rate(muster_port_dropped_packets_total{reason!~"ierrors|oerrors"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses packets before a worker sees them ({{ $labels.reason }})"
          description: Workers fall behind. Add some, pin them to cores of their own, or lower pacing.rate.

      - alert: MusterPortErrors
        expr: rate(muster_port_dropped_packets_total{reason=~"ierrors|oerrors"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The card of {{ $labels.instance }} counts {{ $labels.reason }}"
          description: Check the cable, the optics and the MTU.

      - alert: MusterWorkerStalled
        expr: rate(muster_worker_polls_total[2m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.worker }} of {{ $labels.instance }} has stopped"
          description: Its share of the devices gets no answer. Restart musterd.

      - alert: MusterNoCheckins
        expr: >-
          rate(muster_checkins_total[5m]) == 0
          and on (job, instance) (
            muster_longest_wait_seconds > 0
            or (muster_cluster_leader and on (job, cluster_name)
                (muster_cluster_leader and on (job, instance) muster_longest_wait_seconds > 0)))
          unless muster_drained == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rounds wait, and no device reaches {{ $labels.instance }}"
          description: Check the link, the firewall and the name that devices look up.

      - alert: MusterLeftDrained
        expr: muster_drained == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is still drained"
          description: It makes no offers. If the work on it is over, run musterctl undrain.

      - alert: MusterOverloaded
        expr: rate(muster_ring_full_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} puts off ACCEPTs and REPORTs"
          description: The control thread is behind. See whether commits are slow.

      - alert: MusterSlowCommits
        expr: histogram_quantile(0.99, rate(muster_commit_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} take {{ $value | humanizeDuration }}"
          description: Every seat and report waits for one. Check the disk of the state folder or, in a cluster, etcd.

      - alert: MusterCommitsFailing
        expr: increase(muster_commit_failures_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} keep failing"
          description: Each is tried again, and seats and reports wait for that. The log has the cause.

      - alert: MusterEtcdNearQuota
        expr: muster_etcd_used_bytes / muster_etcd_quota_bytes > 0.75
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The etcd of {{ $labels.instance }} has used {{ $value | humanizePercentage }} of its quota"
          description: At the quota nothing is decided. Compact etcd, or raise --quota-backend-bytes.

      - alert: MusterEtcdNotCompacted
        expr: increase(muster_etcd_compaction_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot compact etcd"
          description: The log has the cause. If only root may compact, give etcd --auto-compaction-retention.

      - alert: MusterLongSteps
        expr: >-
          increase(muster_step_duration_seconds_count[10m])
          - ignoring (le) increase(muster_step_duration_seconds_bucket{le="0.25"}[10m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "The control thread of {{ $labels.instance }} takes steps of over 250 ms"
          description: >-
            Every seat and request waits for such a step. If muster_longest_step_seconds is as high,
            suspect a loaded policy. If not, the thread is short of processor time.

      - alert: MusterRoundStarved
        expr: muster_longest_wait_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: "A round on {{ $labels.instance }} has been short of devices for over an hour"
          description: musterctl top shows which, and musterctl job explain says why.

      - alert: MusterRoundsFailing
        expr: >-
          rate(muster_round_events_total{event="failed"}[30m])
          > ignoring (event) 0.25 * rate(muster_round_events_total{event="opened"}[30m])
          unless on (job, instance) muster_cluster_leader == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the rounds on {{ $labels.instance }} fail"
          description: A round's failure names the limit that it ran into.

      - alert: MusterNearLeaseLimit
        expr: (muster_leases + muster_bindings + muster_tombstones) / muster_lease_limit > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its limit of leases"
          description: At the limit it gives no seats. Long cooldowns keep tombstones for longer.

      - alert: MusterNearSeriesLimit
        expr: muster_series_memory_bytes / muster_series_memory_limit_bytes > 0.75
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near series.max_memory"
          description: At the limit, jobs with a history get no devices. Delete a series, or raise it.

      - alert: MusterWaitingRoomFull
        expr: rate(muster_evictions_total[5m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} evicts waiting devices"
          description: Raise waiting_room.capacity, and reload.

      - alert: MusterPolicyFailing
        expr: rate(muster_policy_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A policy on {{ $labels.instance }} fails"
          description: musterctl plan shows its error.

      - alert: MusterReloadRefused
        expr: muster_reload_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a reload, and serves on its old settings"
          description: The log has the cause, which may stop a restart too. Mend the file, and reload.

      - alert: MusterCertificateExpiring
        expr: >-
          (muster_certificate_expiry_timestamp_seconds - time() > 0)
          < clamp_max((muster_certificate_expiry_timestamp_seconds
                       - muster_certificate_start_timestamp_seconds) / 5, 14 * 86400)
        labels: {severity: warning}
        annotations:
          summary: "The certificate for {{ $labels.certificate }} on {{ $labels.instance }} expires in {{ $value | humanizeDuration }}"
          description: Renew it, and run musterctl reload. musterd does not notice a new file by itself.

      - alert: MusterCertificateExpired
        expr: muster_certificate_expiry_timestamp_seconds <= time()
        labels: {severity: critical}
        annotations:
          summary: "The certificate for {{ $labels.certificate }} on {{ $labels.instance }} has expired"
          description: Whoever checks it cannot connect. Renew it, and send musterd SIGHUP.
