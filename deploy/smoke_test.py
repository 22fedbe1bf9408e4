"""The smoke test that try-image.sh runs in new namespaces.

Usage: smoke_test.py ROOT_DIRECTORY IMAGE_JSON WORKER_COUNT

It runs the image's own command and health check with no network, a read-only root, a UID without
an account, and no HOME.
"""

import http.client
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cjk_pdf import PAGE_COUNT, build_cjk_pdf

STARTUP_TIMEOUT_SECONDS = 120

root, image_json_path, worker_count = sys.argv[1:]
image_config = json.loads(Path(image_json_path).read_text())["Docker"]["config"]
for command in (
    ["ip", "link", "set", "lo", "up"],
    ["mount", "--bind", "-o", "ro", root, root],
    ["mount", "-t", "proc", "proc", f"{root}/proc"],
    ["mount", "--rbind", "/dev", f"{root}/dev"],
    ["mount", "-t", "tmpfs", "tmpfs", f"{root}/dev/shm"],
):
    subprocess.run(command, check=True)

chroot_prefix = [shutil.which("chroot"), "--userspec=54321:54321", root]
env = dict(pair.split("=", 1) for pair in image_config["Env"])
env |= {"CTCD_WORKERS": worker_count, "NUMBA_DEBUG_CACHE": "1"}


def is_healthy():
    health_command = chroot_prefix + image_config["Healthcheck"]["Test"][1:]
    return subprocess.run(health_command, env=env, capture_output=True).returncode == 0


assert image_config["User"].partition(":")[0] not in ("", "0", "root"), "The image runs as root."
assert not is_healthy(), "The health check passes with no server."
with tempfile.NamedTemporaryFile() as log_file:
    log_path, deadline = Path(log_file.name), time.monotonic() + STARTUP_TIMEOUT_SECONDS
    command = chroot_prefix + image_config["Entrypoint"] + image_config["Cmd"]
    server = subprocess.Popen(command, env=env, stdout=log_file, stderr=log_file)
    while log_path.read_text().count("Ready with") < int(worker_count):
        assert server.poll() is None and time.monotonic() < deadline, log_path.read_text()
        time.sleep(0.2)
    assert is_healthy(), "The health check fails."
    assert "data loaded" in log_path.read_text(), "The image's kernel cache was not used."

    client = http.client.HTTPConnection("127.0.0.1", int(env["CTCD_PORT"]), timeout=30)
    line_png, page_png = (Path("docs", name).read_bytes() for name in ("sample.png", "page.png"))
    client.request("POST", "/v1/recognize", line_png, {"content-type": "image/png"})
    reading = json.load(client.getresponse())
    assert reading.get("text"), reading
    pdf_script = "import sys, PIL.Image as I; I.open(sys.stdin.buffer).save('/dev/shm/a.pdf')"
    command = [*chroot_prefix, "python", "-c", pdf_script]
    subprocess.run(command, env=env, input=page_png, check=True)
    pdf_headers = {"content-type": "application/pdf"}
    client.request("POST", "/v1/document", Path(root, "dev/shm/a.pdf").read_bytes(), pdf_headers)
    document = json.load(client.getresponse())
    assert "Total 11.50" in document.get("text", ""), document
    rendered_pages = set()
    for page_number in range(1, PAGE_COUNT + 1):
        client.request("POST", f"/v1/page?page={page_number}", build_cjk_pdf(), pdf_headers)
        rendered_pages.add(client.getresponse().read())
    assert len(rendered_pages) == PAGE_COUNT, "A CJK page is blank: the image lacks its font."
    client.request("GET", "/metrics")
    assert b'{route="/v1/recognize",status="200"} 1.0' in client.getresponse().read()
    server.terminate()
    server.wait(40)
print(f"Passed with {worker_count} worker(s): {reading['model']} recognized {reading['text']!r}.")
