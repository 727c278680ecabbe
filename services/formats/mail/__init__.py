"""Reads mail, and takes its codes and sign-in links out, for the proxy and for imports."""
