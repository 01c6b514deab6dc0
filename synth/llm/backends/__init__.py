"""The servers and engines that answer a request."""
