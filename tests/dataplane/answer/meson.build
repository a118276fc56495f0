answer_fixture_dep = declare_dependency(sources: files('fixture.c'), dependencies: answer_dep)

foreach name : ['authenticate', 'budget', 'checkin', 'encrypt', 'guards', 'leases', 'offline',
                'overload', 'pacing', 'sharing', 'spot_checks', 'types']
  unit_tests += {'dataplane/answer' / name: [answer_fixture_dep]}
endforeach
