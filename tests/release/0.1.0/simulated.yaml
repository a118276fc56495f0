{name: simulated, demand: 2, arrival: 0, work: 1s, rounds: 2}
