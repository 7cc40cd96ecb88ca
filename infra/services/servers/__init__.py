"""The programs behind the services. Each runs as a process of its own."""
