"""Take the README's picture: the floor of `assay demo --serve`, in the system's Chromium."""

import argparse
import io
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from measuring import ASSAY

PICTURE = Path(__file__).parents[1] / "docs" / "floor.png"
WIDTH, HEIGHT, SCALE, COLOURS = 1200, 820, 1.5, 128


def take(program: str, url: str) -> Image.Image:
    flags = ["--disable-background-networking", "--no-proxy-server"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        page = browser.new_page(
            viewport={"width": WIDTH, "height": HEIGHT}, device_scale_factor=SCALE
        )
        page.goto(url)
        page.get_by_text("being read").first.wait_for(state="detached")
        top = page.locator("#strategies").evaluate("part => part.offsetTop")
        page.set_viewport_size({"width": WIDTH, "height": top})
        return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, help="a home to show, in place of a new demo's")
    home = parser.parse_args().home
    if (program := shutil.which("chromium")) is None:
        sys.exit("Chromium is absent. Install it with: apt-get install chromium")
    with tempfile.TemporaryDirectory() as fresh:
        words = ["serve", "--home", home] if home else ["demo", "--serve", "--home", fresh]
        command = [ASSAY, *words, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                for line in server.stderr or ():
                    if announced := re.match(r"Serving on (\S+)", line):
                        picture = take(program, announced[1])
                        break
                    print(line, end="", file=sys.stderr)
                else:
                    sys.exit("The server did not start.")
            finally:
                server.terminate()
    picture.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        PICTURE, optimize=True
    )
    print(f"Wrote {PICTURE}: {PICTURE.stat().st_size // 1024} KB.")


if __name__ == "__main__":
    main()
