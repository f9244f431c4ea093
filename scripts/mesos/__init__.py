"""A real Mesos 1.11 on loopback, for `make mesos-demo` and `make test-mesos`."""
