"""A whole audit of synthetic lending data, over HTTP, on a service that lives for a few seconds."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from app.cli import output
from cohortaudit.errors import ServiceError

STARTUP_SECONDS = 120


def demo(
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder for the reports.")] = Path(
        "cohortaudit-demo"
    ),
) -> None:
    """Audit an example on a temporary service, print what it finds, and write the report."""
    from app import lending
    from cohortaudit.client import Client
    from cohortaudit.report.highlights import highlights

    applications = lending.applications()
    output.say(
        f"The example: {len(applications):,} synthetic loan applications. The model never sees race, but it "
        "uses the district."
    )
    with _temporary_service() as url, Client(url) as client:
        audit = client.audit(applications, lending.SPEC).bootstrap()
        audit.sensitivity()
        audit.importance()
        affected = audit.get("rows", group="race=Black", sort_by="race", order="ascending")["items"]
        row = next(row for row in affected if not row["warnings"])
        compared = audit.compare(lending.MODEL, rows=[row["row_id"]])
        output.say("\nFindings", "bold")
        for finding in highlights(audit.summary(), audit.get("rates"), audit.get("gaps")):
            output.say(f"- {finding.text}")
        output.say()
        output.group_table(audit.get("groups"))
        output.explanation(row)
        race = next(group for group in compared["groups"] if group["key"] == {"race": "Black"})[
            "attributions"
        ]["race"]
        assert race["cohort"] is not None
        output.say(
            "\nFor Black applicants, a method that queries the model gives race "
            f"{race['sampling']['value']:.3f}. "
            f"Cohort Shapley gives it {race['cohort']['value']:+.3f}."
        )
        out.mkdir(parents=True, exist_ok=True)
        (out / "report.html").write_text(audit.report(), "utf-8")
        (out / "person.html").write_text(audit.row_report(row["row_id"]), "utf-8")
    output.say(
        f"Open {out / 'report.html'} for the report, and {out / 'person.html'} for this person's page."
    )


@contextmanager
def _temporary_service() -> Iterator[str]:
    """`cohortaudit serve` on a free port, apart from any service that the environment describes."""
    import httpx

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    os.environ["no_proxy"] = "127.0.0.1"
    environment = {
        name: value for name, value in os.environ.items() if not name.upper().startswith("COHORTAUDIT_")
    }
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "log").open("wb") as log:
        command = [
            sys.executable,
            "-P",
            "-m",
            "app",
            "serve",
            "--port",
            str(port),
            "--data-dir",
            folder,
            "--concurrency",
            "1",
        ]
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + STARTUP_SECONDS
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/readyz").is_success:
                        break
                time.sleep(0.2)
            else:
                raise ServiceError(
                    f"The service did not start:\n{Path(log.name).read_text(errors='replace')[-2000:]}"
                )
            yield url
        finally:
            server.terminate()
            server.wait()
