"""Finds the Chromium that the browser tests drive. As a program, installs one if there is none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

# The headless shell is the same engine with no window around it, and takes a third of the CPU.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
NO_BROWSER = (
    "The studio's tests need Chromium, and none was found. Install your system's chromium package, "
    "run `.venv/bin/playwright install chromium`, or set AGENTS_STREAM_CHROMIUM to its path."
)


def find_chromium(playwright):
    on_path = map(shutil.which, PROGRAMS)
    places = (
        os.environ.get("AGENTS_STREAM_CHROMIUM"),
        *on_path,
        playwright.chromium.executable_path,
    )
    return next((place for place in places if place and Path(place).exists()), None)


def installers():
    """Each is a list of commands. The system's package comes first: it brings its libraries."""
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    if all(map(shutil.which, ["apt-get", *as_root])):
        apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]
        install = ["install", "--yes", "--no-install-recommends", PROGRAMS[0], "fonts-liberation"]
        yield [[*apt, "update"], [*apt, *install]]
    yield [[sys.executable, "-m", "playwright", "install", "chromium"]]


def is_installed():
    with sync_playwright() as playwright:
        return bool(find_chromium(playwright))


def main():
    for commands in installers():
        if is_installed():
            return
        for command in commands:
            print("Installing Chromium:", *command, flush=True)
            subprocess.run(command)
    if not is_installed():
        sys.exit(f"Chromium could not be installed. {NO_BROWSER}")


if __name__ == "__main__":
    main()
