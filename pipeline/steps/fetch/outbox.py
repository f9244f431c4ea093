"""What the fetch policy has decided since the driver last asked."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from pipeline.core.messages import FetchReport, Job, Response
from pipeline.steps.fetch.transport import Transfer


class Outbox:
    """Gathers the next report. `responses` is in the order of `report.fetched`.

    `take` replaces the report, so no caller may keep it from one event to the next.
    """

    def __init__(self) -> None:
        self.report = FetchReport()
        self.responses: list[Response] = []
        self._numbers = itertools.count(1)

    def take(self) -> tuple[FetchReport, list[Response]]:
        """Number the report, return it with its responses, and begin the next."""
        report, responses = self.report, self.responses
        report.number = next(self._numbers)
        self.report = FetchReport()
        self.responses = []
        return report, responses

    def deliver(self, response: Response) -> None:
        """Report a job as fetched, and keep its response for the extract step."""
        self.responses.append(response)
        self.report.fetched.append(response.job.id)
        self.report.size += len(response.body)

    def refuse(self, job: Job, reason: str) -> None:
        self.report.refused.append((job.id, reason))

    def return_jobs(self, jobs: Iterable[Job]) -> None:
        """Give jobs back to the driver, which queues them again without counting an attempt."""
        self.report.returned += [job.id for job in jobs]

    def return_transfers(self, transfers: Iterable[Transfer]) -> None:
        """Give the jobs of these transfers back. Probes and requests for robots.txt have none."""
        self.return_jobs(transfer.job for transfer in transfers if transfer.job)
