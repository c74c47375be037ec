"""A real Firefox without a window, and the console as a process."""

import re
import sys

import urllib3
from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By

from holdfast_sandbox.control_plane import clean_environment
from holdfast_sandbox.programs import find_program
from tests.support.waiting import eventually

#: Nothing but loopback can be reached, since all else goes to a proxy that is not there.
_PREFERENCES = {
    "network.proxy.type": 1,
    **{f"network.proxy.{scheme}": "127.0.0.1" for scheme in ("http", "ssl")},
    **{f"network.proxy.{scheme}_port": 9 for scheme in ("http", "ssl")},
    "network.proxy.failover_direct": False,
    "network.dns.disabled": True,
    "ui.font.menu": "Ubuntu",
    "font.name-list.system-ui.x-western": "Ubuntu",
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
_FONTS = "".join(
    f"<alias><family>{generic}</family><prefer><family>{font}</family></prefer></alias>"
    for generic, font in {
        **dict.fromkeys(("system-ui", "sans-serif", "Sans"), "Ubuntu"),
        "monospace": "Source Code Pro",
    }.items()
)


class Browser:
    def __init__(self, folder):
        prefix = find_program("firefox").parents[1]
        (folder / "fonts.conf").write_text(
            f"<fontconfig><dir>{prefix}/fonts</dir><cachedir>{folder}</cachedir>{_FONTS}</fontconfig>"
        )
        env = {
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "PATH": "/usr/bin:/bin",
            "LD_LIBRARY_PATH": str(prefix / "lib"),
            "FONTCONFIG_FILE": str(folder / "fonts.conf"),
        }
        options = webdriver.FirefoxOptions()
        options.binary_location = str(prefix / "bin" / "FirefoxApp" / "firefox")
        options.add_argument("-headless")
        fonts = {"security.sandbox.content.read_path_whitelist": f"{prefix}/fonts/,{folder}/"}
        for name, value in (_PREFERENCES | fonts).items():
            options.set_preference(name, value)
        service = webdriver.FirefoxService(str(find_program("geckodriver")), env=env)
        self.driver = webdriver.Firefox(options, service)
        self.driver.set_window_size(1280, 900)
        self.base = ""

    def close(self):
        self.driver.quit()

    def enter(self, url):
        self.driver.get(url)
        self.base = self.driver.current_url

    def open(self, path):
        self.driver.get(self.base + path)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def text(self, selector="body"):
        return self.run("return document.querySelector(arguments[0])?.innerText", selector) or ""

    def wait_text(self, *texts, selector="body"):
        report = [texts, ""]

        def is_shown():
            report[1] = self.text(selector)
            return all(text in report[1] for text in texts)

        eventually(is_shown, report)
        return report[1]

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def click(self, text):
        """The link or button that begins with this text, once there is one."""
        path = f"//main//*[self::a or self::button][starts-with(normalize-space(), '{text}')]"

        def clicked():
            try:
                self.driver.find_element(By.XPATH, path).click()
            except WebDriverException:
                return False
            return True

        eventually(clicked, f"there is a link or button {text!r}")


class Entered:
    """A client without a browser that has opened the console's first URL."""

    def __init__(self, url):
        answer = urllib3.request("GET", url, redirect=False)
        self.origin = url.partition("/?")[0]
        self.base = self.origin + answer.headers["Location"].rstrip("/")
        self.cookie = answer.headers["Set-Cookie"]

    def ask(self, method, path, fields=None, **headers):
        own = {"Cookie": self.cookie.partition(";")[0], "Origin": self.origin}
        given = {name.replace("_", "-"): v for name, v in (own | headers).items() if v}
        options = {"fields": fields} if fields else {}
        return urllib3.request(method, self.base + path, headers=given, redirect=False, **options)


def start_console(launch, kubeconfig, *flags):
    """Returns the process, whose `url` is the first line that it prints."""
    command = [
        sys.executable,
        "-m",
        "holdfast_cli",
        "ui",
        "--no-browser",
        f"--kubeconfig={kubeconfig}",
    ]
    process = launch.run([*command, *flags], clean_environment())
    process.url = process.wait_for(
        "serving", lambda: re.match(r"(http://\S+)\n", process.output())
    )[1]
    return process
