user: nobody
dataplane: {driver: dpdk, workers: 1, cpus: [0], eal: --no-huge --no-pci}
