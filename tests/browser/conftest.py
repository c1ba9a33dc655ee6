"""The system's Chromium and Firefox. A test fails if its page complains or reaches out."""

import os
import shutil

import pytest
from published import missing

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Playwright itself turns off updates, telemetry's uploads and Safe Browsing.
FIREFOX_PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.auto": False,
    "browser.region.network.url": "",
    "browser.topsites.contile.enabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.unified": False,
    # Whatever this list misses can find no host. The tests' servers have no names.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
}


@pytest.fixture(scope="session")
def playwright():
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("the test-browser extra")
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser_for(playwright, request):
    """Gives a browser that honours a context's options."""
    name = request.param
    program = shutil.which(name) or shutil.which(f"{name}-esr") or missing(f"{name} on the PATH")
    launched = {}

    def browser(options):
        if name == "chromium":
            if not launched:
                launched[name] = playwright.chromium.launch(
                    executable_path=program, args=CHROMIUM_FLAGS
                )
            return launched[name]
        # Firefox ignores these two options, so each takes a process with other preferences.
        is_light = options.get("color_scheme", "light") == "light"
        has_scripts = options.get("java_script_enabled", True)
        if (key := (is_light, has_scripts)) not in launched:
            launched[key] = playwright.firefox.launch(
                executable_path=program,
                # A stock Firefox, over WebDriver BiDi. The default is Playwright's patched build.
                channel="moz-firefox",
                firefox_user_prefs={
                    **FIREFOX_PREFERENCES,
                    "layout.css.prefers-color-scheme.content-override": int(is_light),
                    "javascript.enabled": has_scripts,
                },
                # Without this, a release of Firefox ignores services.settings.server.
                env=os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},
            )
        return launched[key]

    yield browser
    for each in launched.values():
        each.close()


@pytest.fixture
def visit(browser_for):
    """Opens a URL, with Playwright's options for a context. A file opens with the network off.

    The page may request only what begins with that URL. Chromium logs each failed request as an
    error: `expected` is part of the message of those that the test causes.
    """
    contexts, complaints = [], []

    def opened(url, *, width=1200, expected=None, **options):
        def heard(message):
            if message.type in ("error", "warning") and not (expected and expected in message.text):
                complaints.append(f"console: {message.text}")

        def requested(request):
            if not request.url.startswith(url):
                complaints.append(f"request: {request.url}")

        def stop_outsiders(route):
            route.continue_() if route.request.url.startswith(url) else route.abort()

        size = {"width": width, "height": 800}
        browser = browser_for(options)
        context = browser.new_context(viewport=size, offline=url.startswith("file:"), **options)
        contexts.append(context)
        context.set_default_timeout(20_000)
        context.route("**/*", stop_outsiders)
        page = context.new_page()
        page.on("console", heard)
        page.on("request", requested)
        page.on("pageerror", lambda error: complaints.append(f"script: {error}"))
        page.goto(url)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not complaints
