# What tools/quickstart runs when it is given no jobs.

# Federated training: capable phones with enough data of their own, and spares for stragglers.
- name: keyboard
  demand: 200
  total_round: 5
  over_selection: 1.3
  public_constraint: {cpu_f: 6, ram: 4}
  private_constraint: {dataset_size: 100}
  endpoint: trainer.example.org:8443
  payload: keyboard-v7
  auto: true

# It can use only the best phones, so it is served before the jobs that can use any.
- name: speech
  demand: 100
  total_round: 4
  over_selection: 1.2
  public_constraint: "(@ram:[12 +inf] | @cpu_f:[16 +inf]) @fp16_mem:[1500 +inf]"
  priority: 1
  auto: true

# Fleet analytics: one large sample of everything.
- name: census
  demand: 5000
  total_round: 1
  over_selection: 1.1
  auto: true

# A staged rollout to older systems, a hundred devices at a time.
- name: rollout
  demand: 150
  total_round: 2
  public_constraint: "@android_os:[-inf 10] @cpu_f:[5 +inf]"
  concurrency: 100
  cooldown: 1h
  auto: true

# A task farm whose tasks run in groups of eight.
- name: render
  demand: 64
  total_round: 3
  gang_size: 8
  public_constraint: {cpu_f: 10, ram: 8}
  auto: true
