musterd(8) "muster"

# NAME

musterd - check-in server and scheduler for fleets of devices

# SYNOPSIS

*musterd* [*-c* _FILE_] [*--check* | *--move-to* _STORE_]

*musterd* *-c* _FILE_ *--move-to* etcd [*--from* _FILE_] [*--replace*]

*musterd* [*-c* _FILE_] *--takeover* [*--timeout* _TIME_] [*--detach*]

# DESCRIPTION

Devices ask *musterd* over UDP whether there is work for them, and jobs ask it
over HTTP for devices. It decides which job gets which device, and stores each
decision before it answers. It stays in the foreground and logs to standard
error.

With no file it needs no privileges: it serves devices at 127.0.0.1:7420 and the
API at 127.0.0.1:7421, and keeps its state in the folder _muster-state_.

; --help

# TAKEOVER

With *--takeover*, *musterd* inherits the ports and the state of the server that
runs on the same state folder, which then exits with 0. If the new one fails,
the old one serves on. For *musterd.service*, run _/usr/libexec/muster/takeover_
as root; an upgrade of the package does so.

# SIGNALS

*SIGHUP*
	Read the file again. If it is wrong, the old settings keep serving, the log
	has an error, and the metric _muster_reload_refused_ is 1.

*SIGTERM*, *SIGINT*
	Stop cleanly.

# FILES

_/etc/muster/musterd.yaml_
	The settings of *musterd.service*, with a comment on each key.

_/var/lib/muster_
	That service's jobs, rounds and leases. If some that were acknowledged are
	missing from it, *musterd* refuses to start.

# EXIT STATUS

0 on success, 1 on failure, and 2 for wrong usage or input.

# SEE ALSO

*musterctl*(1), *muster-gen*(1), *muster-sim*(1), and _configuration.md_ and
_dataplane.md_ in _/usr/share/doc/muster-tools/docs_
