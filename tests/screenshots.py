"""Take a picture of each screen of the console: python -m tests.screenshots URL FOLDER.

URL is the one that `holdfast sandbox --examples` prints.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from tests.support.browser import Browser

#: Each screen's path, and the links to follow from there.
SCREENS = {
    "overview": [""],
    "nothing-found": ["?q=nothing"],
    "component": ["components/shop/search"],
    "component-ready": ["components/shop/storefront"],
    "object": ["components/shop/storefront", "storefront-"],
    "confirmation": ["components/shop/storefront/suspend"],
    "plan": ["components/shop/payments/plan"],
    "history": ["components/shop/reviews/history"],
    "rollback": ["components/shop/storefront/rollback"],
    "set": ["sets/platform/gateway"],
    "protection": ["protection"],
    "why": ["protection/why?object=secret/smtp&namespace=shop"],
    "unused": ["protection/unused"],
    "deleted": ["deleted"],
    "restore": ["deleted?q=wiki", "Restore"],
    "missing": ["components/shop/none"],
}
LOOKS = {"light": ("light", 1280), "dark": ("dark", 1280), "narrow": ("light", 500)}


def main(url, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home, contextlib.closing(Browser(Path(home))) as browser:
        browser.enter(url)
        browser.wait_text("checked")
        for name, (path, *links) in SCREENS.items():
            browser.open(path)
            for text in links:
                browser.click(text)
            for look, (theme, width) in LOOKS.items():
                browser.driver.set_window_size(width, 900)
                browser.run("document.documentElement.dataset.theme = arguments[0]", theme)
                browser.driver.save_full_page_screenshot(str(folder / f"{name}-{look}.png"))


main(sys.argv[1], Path(sys.argv[2]))
