"""What the shop publishes, by URL."""

from typing import Any

from .accounts import DEVICE_GRANT, SCOPES


def documents(domain: str) -> dict[str, Any]:
    site, api = f"https://{domain}", f"https://api.{domain}"
    hints = {"orders:read": "none", "orders:write": "irreversible"}
    return {
        f"{site}/.well-known/poppy.json": {
            "protocol_version": "1.0",
            "organization": {"name": "Example Outfitters", "domain": domain},
            "auth": {
                "scopes": SCOPES,
                "scope_hints": {name: {"changes": each, "personal_data": True} for name, each in hints.items()},
            },
            "agent": {"protocols": [{"type": "poppy", "endpoint": f"{api}/conversations", "description": "Exchanges"}]},
            "apis": [
                {"type": "openapi", "url": f"{api}/openapi.json", "description": "The cart, orders and exchanges"},
                {"type": "mcp", "url": f"{api}/mcp", "description": "Exchanges"},
            ],
            "web": {},
            "tasks": {"endpoint": f"{api}/tasks"},
            "extensions": {"operations": [{"version": "3"}]},
        },
        f"{site}/.well-known/oauth-protected-resource": {"resource": site, "authorization_servers": [site]},
        f"{site}/.well-known/oauth-authorization-server": {
            "issuer": site,
            "protected_resources": [site, f"{api}/mcp"],
            "authorization_endpoint": f"{site}/oauth/consent",
            "pushed_authorization_request_endpoint": f"{site}/oauth/push",
            "require_pushed_authorization_requests": True,
            "device_authorization_endpoint": f"{site}/oauth/device",
            "token_endpoint": f"{site}/oauth/token",
            "revocation_endpoint": f"{site}/oauth/revoke",
            "grant_types_supported": ["authorization_code", "refresh_token", DEVICE_GRANT],
            "dpop_signing_alg_values_supported": ["ES256"],
            "scopes_supported": list(SCOPES),
        },
        f"{api}/openapi.json": {
            "openapi": "3.1.0",
            "info": {"title": "Example Outfitters", "version": "1"},
            "servers": [{"url": api}],
            "components": {"securitySchemes": {"account": {"type": "oauth2", "flows": {}}}},
            "paths": {
                "/whoami": {"get": {"summary": "The user, the agent, the session and the scopes"}},
                "/cart": {"get": {"summary": "The session's cart"}, "post": {"summary": 'Add {"item": NAME}'}},
                "/orders": {"get": {"security": [{"account": ["orders:read"]}]}},
                "/orders/{id}/exchange": {
                    "post": {"summary": 'Exchange it for {"item": NAME}', "security": [{"account": ["orders:write"]}]}
                },
            },
        },
    }
