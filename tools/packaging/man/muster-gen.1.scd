muster-gen(1) "muster"

# NAME

muster-gen - load a muster server with emulated devices

# SYNOPSIS

*muster-gen* *flood*|*fleet* [_OPTION_...]

# DESCRIPTION

*muster-gen* sends the traffic of many devices to *musterd*(8), through sockets
or a DPDK port. Ctrl-C ends a run with its results. Defaults are in brackets.

; --help

# EXAMPLES

```
muster-gen flood --rate 50000 --duration 10s
muster-gen fleet --count 100000 --work 2s --dropout 0.05
muster-gen fleet --fleet 10000 --day 10m --unruly timers=50%,loop=1
```

# EXIT STATUS

0 on success, 1 on failure, and 2 for wrong usage or input.

# SEE ALSO

*musterd*(8), and _dataplane.md_ in _/usr/share/doc/muster-tools/docs_
