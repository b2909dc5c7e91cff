"""`trimtab serve` in a folder of its own, and a browser that is logged in to its UI."""

import contextlib
import os
import shutil
import signal
import uuid

import httpx
import psutil
from helpers import eventually, free_port
from playwright.sync_api import expect, sync_playwright

from benchmarks.faults import marked
from trimtab.cli.private import CLIENT_PASSWORD
from trimtab.runtime.process import tethered

PATIENCE = 300
NEVER = "0 2 29 2 *"
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 800}


class Served(contextlib.ExitStack):
    def __init__(self, folder, project_folder, chosen_password=None):
        super().__init__()
        self.chosen_password, self.log, self.project_folder = chosen_password, folder / "serve.log", project_folder
        self.port, self.home = free_port(), folder / "prefect"
        self.address, self.mark = f"http://127.0.0.1:{self.port}", f"serve-{self.port}"
        self.api = f"{self.address}/api"

    @property
    def password(self):
        return self.chosen_password or (self.home / "trimtab" / "password").read_text().strip()

    @property
    def login(self):
        return tuple(self.password.split(":"))

    def serve(self, *options, **variables):
        environment = os.environ | {"TRIMTAB_FAULT_MARK": self.mark, "PREFECT_HOME": str(self.home)} | variables
        del environment[CLIENT_PASSWORD]
        log = self.enter_context(self.log.open("w"))
        argv = ["trimtab", "serve", *map(str, options), "--port", str(self.port)]
        self.process = self.enter_context(
            tethered(argv, cwd=self.project_folder, env=environment, stdout=log, stderr=log)
        )
        eventually(lambda: "Ctrl-C" in self.log.read_text() or self.process.poll() is not None, PATIENCE)
        assert "Ctrl-C" in self.log.read_text(), self.log.read_text()
        assert eventually(lambda: self.deployment["status"] == "READY", PATIENCE)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(PATIENCE) == 0
        assert eventually(lambda: not marked(self.mark))

    @property
    def deployment(self):
        return self.ask("GET", "deployments/name/optimize/nightly")

    def ask(self, method, path, **body):
        """None if the server is away. It must never be too busy."""
        with contextlib.suppress(httpx.TransportError):
            answer = httpx.request(method, f"{self.api}/{path}", json=body, auth=self.login, timeout=60)
            return answer.raise_for_status().json() if answer.status_code != httpx.codes.NO_CONTENT else None
        return None

    def runs(self, *states):
        return self.ask("POST", "flow_runs/filter", flow_runs={"state": {"type": {"any_": states}}}) or []

    def new_run(self, **parameters):
        path = f"deployments/{self.deployment['id']}/create_flow_run"
        return self.ask("POST", path, idempotency_key=uuid.uuid4().hex, parameters=parameters)["id"]

    def becomes(self, flow_run, *states):
        return eventually(lambda: flow_run in [found["id"] for found in self.runs(*states)], PATIENCE)

    def processes(self, word):
        found = []
        for process in marked(self.mark):
            with contextlib.suppress(psutil.Error):
                found += [process] if word in process.cmdline() else []
        return found


@contextlib.contextmanager
def browser_page():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(viewport=DESKTOP)


@contextlib.contextmanager
def logged_in(served, host="127.0.0.1"):
    with browser_page() as page:
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.route(
            lambda url: url.startswith("http") and f"//{host}:" not in url and "//127.0.0.1:" not in url,
            lambda route: route.abort(),
        )
        page.goto(f"http://{host}:{served.port}/deployments")
        page.locator("input[type=password]").fill(served.password)
        page.keyboard.press("Enter")
        expect(page.get_by_text("nightly").first).to_be_visible()
        yield page


def cut_off(page):
    """The elements of a page that reach past the screen, or hide a part of themselves."""
    return page.evaluate(
        """() => [...document.body.querySelectorAll('*')]
            .filter(one => one.getBoundingClientRect().right > document.documentElement.clientWidth + 1
                || one.scrollWidth > one.clientWidth + 1 && one.clientWidth > 0)
            .map(one => one.outerHTML.slice(0, 80))"""
    )
