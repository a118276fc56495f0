stage_dep = declare_dependency(sources: files('stage.c'), dependencies: answer_dep)

foreach name : ['authenticate', 'budget', 'checkin', 'guards', 'leases', 'offline', 'overload',
                'pacing', 'sharing']
  unit_tests += {'dataplane/answer' / name: [stage_dep]}
endforeach
