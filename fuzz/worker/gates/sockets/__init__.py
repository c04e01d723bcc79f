"""Gates at the socket, for every client that is written in Python."""
