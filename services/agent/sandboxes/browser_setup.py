"""What the browser's sandbox has that others do not: the driver's command, and a policy that keeps Chromium quiet."""

from housekey.agent.sandboxes.backend import CODE, Backend
from housekey.agent.sandboxes.client_setup import PROXY

# The programs themselves, since their launchers add flags and extensions. Debian and Arch, Fedora, and Google's.
CHROMIUM_PATHS = (
    "/usr/lib/chromium/chromium",
    "/usr/lib64/chromium-browser/chromium-browser",
    "/opt/google/chrome/chrome",
)
# Where Playwright is, if not among Housekey's own libraries.
BROWSER_LIBRARIES = f"{CODE}/browser"
SCRATCH = "/tmp"
DRIVER = "housekey.agent.browser.driver"

BROWSER_POLICY: dict[str, object] = {
    "URLBlocklist": ["*"],
    # Pages make frames and downloads of the last two.
    "URLAllowlist": ["http://*", "https://*", "blob:*", "data:*"],
    "AlwaysOpenPdfExternally": True,
    "DnsOverHttpsMode": "off",
    "WebRtcIPHandling": "disable_non_proxied_udp",
    # These numbers all mean "never".
    "NetworkPredictionOptions": 2,
    "SafeBrowsingProtectionLevel": 0,
    "BrowserSignin": 0,
    "DefaultClipboardSetting": 2,
    **dict.fromkeys(
        (
            "AlternateErrorPagesEnabled",
            "AutofillAddressEnabled",
            "AutofillCreditCardEnabled",
            "CAPlatformIntegrationEnabled",
            "DefaultSearchProviderEnabled",
            "MetricsReportingEnabled",
            "PasswordLeakDetectionEnabled",
            "PasswordManagerEnabled",
            "PrintingEnabled",
            "QuicAllowed",
            "TranslateEnabled",
        ),
        False,
    ),
}


def driver_command(backend: Backend, program: str = DRIVER) -> list[str]:
    return [backend.python, "-P", "-s", "-m", program, PROXY, *CHROMIUM_PATHS]


def browser_environment(backend: Backend) -> dict[str, str]:
    libraries = ":".join([CODE, *backend.python_path, BROWSER_LIBRARIES])
    return {"PATH": backend.path, "HOME": SCRATCH, "LANG": "C.UTF-8", "PYTHONPATH": libraries}
