# Every key of a job.
-
  name: every-key
  demand: 10
  total_round: 150
  auto: true
  over_selection: 1.3
  quorum: 0.75
  public_constraint: "(@ram:[8 +inf] | @cpu_f:[(12 +inf]) -@battery:[-inf 9] @muster.speed:[1 +inf]"
  private_constraint: {dataset_size: 100}
  runtime: wasm
  reuse: yes
  cooldown: 1h30m
  endpoint: trainer.example.org:8443
  payload: 1.10
  sched_timeout: 2d
  deadline: 3d
  exec_timeout: 90
  heartbeat_timeout: 1500ms
  max_attempts: 3
  confirm: owner
  priority: -2
  tenant: Research
  weight: 2.5
  resources: {ram: 2}
  gang_size: 2
  concurrency: 6
- {name: defaults, demand: 1}
