"""One Celery worker process. `cohortaudit worker` and `cohortaudit serve` start and supervise these."""
