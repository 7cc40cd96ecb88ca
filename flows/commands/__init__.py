"""The commands as functions. Some start a flow, and the rest need no server."""
