"""A page as headless Chromium shows it. The browser can resolve no name."""

import html
import json
import re
import subprocess

from rig import PATIENCE, program

_FRAME = """<iframe src="{page}" width="{width}" onload="const page = this.contentDocument;
document.body.textContent = JSON.stringify({{
    text: page.body.innerText,
    pictures: [...page.images].map(image => image.naturalWidth),
    scripts: page.scripts.length,
    fetched: this.contentWindow.performance.getEntriesByType('resource').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
}})"></iframe>"""


def shown(page, width=1000):
    """Its text, each picture's width, its scripts, the files that it fetched, and the pixels that stick out."""
    (frame := page.with_name("frame.html")).write_text(_FRAME.format(page=page.name, width=width))
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", "--dump-dom"]
    offline = ["--no-proxy-server", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [program("chromium"), *flags, *offline, f"--user-data-dir={page.parent / 'browser'}", frame.as_uri()]
    dumped = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=True).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dumped, re.DOTALL)[1]))
