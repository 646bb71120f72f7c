"""One JSON object per line on standard error. No cell value reaches a log."""

import logging
import traceback
from contextvars import ContextVar
from typing import Any

from pythonjsonlogger.json import JsonFormatter

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class Formatter(JsonFormatter):
    def formatException(self, info: Any) -> str:
        """The type and the frames. An exception's message is left out: it may quote the data."""
        frames = (f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(info[2]))
        return "\n".join([getattr(info[0], "__name__", ""), *frames])

    def add_fields(
        self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: dict[str, Any]
    ) -> None:
        super().add_fields(log_data, record, message_dict)
        for noise in ("color_message", "data"):
            log_data.pop(noise, None)
        if (current := request_id.get()) is not None:
            log_data.setdefault("request_id", current)


def configure() -> None:
    handler = logging.StreamHandler()
    names = {"levelname": "level", "name": "logger"}
    handler.setFormatter(Formatter("%(levelname)s %(name)s %(message)s", rename_fields=names, timestamp=True))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("app", "worker", "uvicorn.error"):
        logging.getLogger(name).setLevel(logging.INFO)
    # Its complaints about a malformed upload quote the offending bytes.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
