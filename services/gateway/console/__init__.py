"""The web console. It acts only through the public gRPC calls, as the user who is signed in."""
