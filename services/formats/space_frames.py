"""What confines a space's app in a browser."""

# In one query.
MAX_STATEMENTS = 1000
# Forms fire their events only with the second, and `form-action` keeps them from being sent.
SANDBOX = "allow-scripts allow-forms allow-modals"


def allowlist_of(start: str) -> str:
    """A Connection-Allowlist of the addresses that start so."""
    scheme, _, rest = start.partition("://")
    host, bracket, after = rest.rpartition("]")
    # In a URL pattern the colons of an IPv6 host need a backslash, which a header doubles.
    escaped = host.replace(":", r"\\:")
    return f'("{scheme}://{escaped}{bracket}{after}*")'


def frame_headers(folder: str) -> dict[str, str]:
    """`folder` is the address of the app's files, ending with a slash. It can reach nothing else."""
    own = "'self'" if "[" in folder else folder  # a policy cannot name an IPv6 host
    local = f"{own} data: blob:"
    return {
        "Content-Security-Policy": f"sandbox {SANDBOX}; default-src 'none'; worker-src 'none'; "
        f"script-src {own} 'unsafe-inline' 'unsafe-eval'; style-src {own} 'unsafe-inline'; img-src {local}; "
        f"font-src {local}; media-src {local}; connect-src {local}; form-action 'none'; base-uri 'none'; "
        "frame-ancestors 'self'",
        # Only this stops WebRTC, preconnects, and the look-up of a name.
        "Connection-Allowlist": allowlist_of(folder),
        # The app has no origin, so its own modules and fonts are foreign to it.
        "Access-Control-Allow-Origin": "*",
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "X-DNS-Prefetch-Control": "off",
    }
