"""Django OAuth Toolkit as the provider: single-use refresh tokens, PKCE, the device flow, and OpenID Connect."""

import logging
import secrets
import sys
import types
from functools import cache
from urllib.parse import parse_qsl, urlsplit

import django
from django.conf import settings
from joserfc.jwk import RSAKey

from tests.support.lab import LAB

CLIENT_SECRET = "the-clients-secret"
PASSWORD = "made-up-password"
_LOGIN_PAGE = """<!doctype html><meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">
<form method="post">{% csrf_token %}{{ form.as_p }}<button>Log in</button></form>"""


def _set_up(folder):
    applications = ["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions", "oauth2_provider"]
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "provider.db"}
    database["OPTIONS"] = {"init_command": "PRAGMA synchronous=OFF", "transaction_mode": "IMMEDIATE", "timeout": 60}
    settings.configure(
        SECRET_KEY=secrets.token_hex(),
        ALLOWED_HOSTS=["*"],
        ROOT_URLCONF="provider_urls",
        INSTALLED_APPS=applications,
        DATABASES={"default": database},
        # Quicker than running the migrations.
        MIGRATION_MODULES=dict.fromkeys(name.rpartition(".")[2] for name in applications),
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "OPTIONS": {
                    "loaders": [("django.template.loaders.locmem.Loader", {"registration/login.html": _LOGIN_PAGE})]
                },
            }
        ],
        OAUTH2_PROVIDER={
            "SCOPES": {
                name: name.title() for name in ("read", "write", "openid", "profile", "email", "offline_access")
            },
            "DEFAULT_SCOPES": ["read", "write"],
            "OIDC_ENABLED": True,
            "OIDC_RSA_PRIVATE_KEY": RSAKey.generate_key(2048).as_pem(private=True).decode(),
            "OAUTH2_VALIDATOR_CLASS": "provider_urls.Validator",
            "PKCE_REQUIRED": True,
            "ROTATE_REFRESH_TOKEN": True,
            "REFRESH_TOKEN_REUSE_PROTECTION": True,
            "OAUTH_DEVICE_VERIFICATION_URI": f"{LAB}/o/device/",
            "DEVICE_FLOW_INTERVAL": 1,
        },
    )
    urls = sys.modules["provider_urls"] = types.ModuleType("provider_urls")
    django.setup()
    from oauth2_provider.oauth2_validators import OAuth2Validator

    class Validator(OAuth2Validator):
        oidc_claim_scope = None

        def get_additional_claims(self, request):
            groups = [each.name for each in request.user.groups.all()]
            return {"preferred_username": request.user.first_name, "groups": groups}

    urls.Validator = Validator
    from django.contrib.auth.views import LoginView
    from django.core.management import call_command
    from django.http import JsonResponse
    from django.urls import include, path
    from oauth2_provider.oauth2_backends import get_oauthlib_core

    def me(request):
        is_valid, found = get_oauthlib_core().verify_request(request, scopes=["read"])
        about = {"user": found.user.username, "scope": found.access_token.scope} if is_valid else {}
        return JsonResponse(about | {"echo": request.headers.get("Authorization")}, status=200 if is_valid else 401)

    urls.urlpatterns = [path("o/", include("oauth2_provider.urls")), path("me", me)]
    urls.urlpatterns.append(path("accounts/login/", LoginView.as_view()))
    call_command("migrate", run_syncdb=True, verbosity=0)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)


class OAuthServer:
    def __init__(self, folder):
        _set_up(folder)
        from django.core.wsgi import get_wsgi_application
        from oauth2_provider import models

        self.models, self._application, self.paths = models, get_wsgi_application(), []
        self.is_down = False
        clients = {"desktop": ("confidential", "authorization-code")}
        clients["television"] = ("public", "urn:ietf:params:oauth:grant-type:device_code")
        for name, (kind, grant) in clients.items():
            options = {
                "client_secret": CLIENT_SECRET,
                "hash_client_secret": False,
                "redirect_uris": "http://127.0.0.1/",
            }
            models.Application.objects.create(
                client_id=name, client_type=kind, authorization_grant_type=grant, **options
            )

    def __call__(self, environ, start_response):
        self.paths.append(environ["PATH_INFO"])
        if self.is_down and environ["PATH_INFO"].startswith("/o/"):
            start_response("503 Service Unavailable", [])
            return [b"down"]
        return self._application(environ, start_response)

    @staticmethod
    @cache
    def _browser(user):
        from django.contrib.auth.models import User
        from django.test import Client

        browser = Client()
        browser.force_login(User.objects.create(username=user))
        return browser

    def consent(self, url, user="ana", allow=True):
        """Submits the provider's form as the user's browser would, and returns where the browser is sent."""
        form = dict(parse_qsl(urlsplit(url).query)) | ({"allow": "Authorize"} if allow else {})
        return self._browser(user).post("/o/authorize/", form)["Location"]

    def enter_code(self, code, user="ana", action="accept"):
        confirmation = self._browser(user).post("/o/device/", {"user_code": code})["Location"]
        self._browser(user).post(confirmation, {"action": action})

    def set_lifetime(self, seconds):
        from oauth2_provider.settings import oauth2_settings

        oauth2_settings.ACCESS_TOKEN_EXPIRE_SECONDS = seconds
        from oauth2_provider.views import TokenView

        # The view keeps a server that was made with the earlier lifetime.
        if "_oauthlib_core" in vars(TokenView):
            del TokenView._oauthlib_core

    def live_tokens(self):
        refresh = self.models.RefreshToken.objects.filter(revoked=None)
        return [each.token for each in (*self.models.AccessToken.objects.all(), *refresh)]

    def reset(self):
        self.models.RefreshToken.objects.all().delete()
        self.models.AccessToken.objects.all().delete()
        self.paths.clear()
        self.is_down = False
        self.set_lifetime(3600)
