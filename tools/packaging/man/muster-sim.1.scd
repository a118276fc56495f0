muster-sim(1) "muster"

# NAME

muster-sim - compare muster's scheduling policies in virtual time

# SYNOPSIS

*muster-sim* *--jobs* _FILE_ *--rate* _N_ *--policies* _STACK_ [_OPTION_...]

# DESCRIPTION

*muster-sim* runs the scheduler of *musterd*(8) on your jobs and a model of your
fleet, once for each policy stack, and prints how long the jobs took. It needs
no server. Defaults are in brackets.

; --help

# EXAMPLES

```
muster-sim --jobs jobs.yaml --rate 4 --policies fifo --policies thrift
muster-sim --jobs jobs.yaml --fleet 2000 --unruly timers=50%,loop=1 --detail
```

# EXIT STATUS

0 on success, 1 on failure, and 2 for wrong usage or input.

# SEE ALSO

*musterd*(8), and _simulator.md_ in _/usr/share/doc/muster-tools/docs_
