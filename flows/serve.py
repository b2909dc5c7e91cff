"""Register the nightly deployment and run what it schedules. `trimtab serve` starts this as a child process."""

import sys

from prefect import serve
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.types.entrypoint import EntrypointType

from flows.optimize import optimize
from trimtab.settings import Settings


def serve_nightly(settings: Settings, cron: str) -> None:
    deployment = optimize.to_deployment(
        "nightly",
        cron=cron,
        parameters=settings.model_dump(mode="json"),
        concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    serve(deployment, print_starting_message=False, query_seconds=3)  # type: ignore[arg-type]


if __name__ == "__main__":
    serve_nightly(Settings.model_validate_json(sys.argv[1]), sys.argv[2])
