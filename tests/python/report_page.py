"""Loads the HTML pages in Chromium."""

import base64
import contextlib
import io
import shutil

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

NAME_WITH_MARKUP = "=1+1 <img src=x onerror=document.title=1> & \"{a}\" 'b' <!--"


def decode_png(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(float)


class ReportPage:
    def __init__(self, driver):
        self.driver = driver

    def load_file(self, path, viewport_width=1280):
        viewport = {"width": viewport_width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", viewport)
        self.driver.get(path.as_uri())
        self.wait_until_rendered()
        return self

    def wait_until_rendered(self):
        wait = WebDriverWait(self.driver, timeout=60, poll_frequency=0.02)
        wait.until(lambda _: not self.find_elements("[aria-busy=true]"))
        assert self.driver.get_log("browser") == []

    def find_element(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def find_elements(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def get_text(self, selector="body"):
        return self.find_element(selector).text

    def select_option(self, selector, label):
        Select(self.find_element(selector)).select_by_visible_text(label)
        self.wait_until_rendered()

    def read_canvas(self, selector):
        canvas = self.find_element(selector)
        data_url = self.driver.execute_script("return arguments[0].toDataURL()", canvas)
        return decode_png(base64.b64decode(data_url.partition(",")[2]))

    def has_horizontal_overflow(self):
        root_element = "document.documentElement"
        return self.driver.execute_script(
            f"return {root_element}.scrollWidth > {root_element}.clientWidth"
        )


@contextlib.contextmanager
def open_report_page():
    browser_path, driver_path = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser_path and driver_path):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = browser_path
    # Chromium's sandbox does not run as root. Disabling DNS verifies that a page is self-contained.
    for flag in ("--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        yield ReportPage(driver)
