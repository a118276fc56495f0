musterctl(1) "muster"

# NAME

musterctl - run jobs on a muster server, or speak to it as a device

# SYNOPSIS

*musterctl* _COMMAND_ [_OPTION_...]

# DESCRIPTION

*musterctl* submits jobs to *musterd*(8), opens and follows their rounds, and
shows the server's state, through the HTTP API. Its *device* commands, but for
*device show*, speak the UDP protocol instead. Times are seconds, or such as 200ms, 10m or 2h.

; --help

# ENVIRONMENT

*MUSTER_API*, *MUSTER_TOKEN*, *MUSTER_SERVER* and *MUSTER_KEY* stand in for
*--api*, *--token*, *--server* and *--key*.

# EXAMPLES

```
echo '{name: first, demand: 1, auto: true}' | musterctl job submit -
musterctl device join --id 7 --attr ram=8
musterctl round show first
```

# EXIT STATUS

0 on success, 1 on failure, and 2 for wrong usage or input.

# SEE ALSO

*musterd*(8), and _cli.md_ and _jobs.md_ in _/usr/share/doc/muster-tools/docs_
