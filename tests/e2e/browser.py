"""Headless Chromium under Selenium, with nothing of its own to fetch."""
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service


def open_browser(profile):
    options = webdriver.ChromeOptions()
    for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
                 "disable-component-update", "disable-sync", "no-proxy-server", "disable-dev-shm-usage",
                 "window-size=1280,1000", f"user-data-dir={profile}"):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium won't start as root otherwise.
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
