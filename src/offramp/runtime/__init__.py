"""The host's side of compiled code: the call path, devices, their memory, and launches."""
