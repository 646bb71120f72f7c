"""Jobs as shards under leases. The database owns their state; Celery only wakes workers."""
