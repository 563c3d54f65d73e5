"""Whether a page is served to this machine alone."""

import os
from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def reach_beyond_loopback() -> str | None:
    """Say which of Gradio's variables opens a page to other machines, if any does."""
    if not is_loopback(os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1")):
        return "GRADIO_SERVER_NAME is not a loopback address"
    if os.environ.get("GRADIO_SHARE", "").lower() == "true":
        return "GRADIO_SHARE is on"
    return next((f"{name} is set" for name in ("GRADIO_ROOT_PATH", "SPACE_ID") if os.environ.get(name)), None)
