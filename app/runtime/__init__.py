"""Process infrastructure: request context, scheduling, child processes, memory, logs, metrics."""
