"""From an offloaded region to its kernels, and to the host's requests to launch them."""
