"""Prints what a page shows once a selector matches: browser.py CHROMIUM URL SELECTOR [SCREENSHOT]"""

import json
import sys

from playwright.sync_api import sync_playwright

chromium, url, selector, *screenshot = sys.argv[1:]
requests, errors = [], []
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
    page = browser.new_page(viewport={"width": 1440, "height": 400})
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(url)
    page.wait_for_selector(selector, state="attached")
    boxes = page.evaluate("[...document.querySelectorAll('.module rect')].map(one => one.getBoundingClientRect())")
    shown = {"title": page.title(), "text": page.inner_text("body"), "modules": boxes}
    for path in screenshot:
        page.screenshot(path=path, full_page=True)
    print(json.dumps(shown | {"requests": requests, "errors": errors}))
