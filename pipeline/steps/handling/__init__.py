"""Run the user's handlers in a child process of the worker, where a deadline can end them.

On the worker, `handler_pool` takes batches, `supervisor` keeps the deadlines, and `process` holds
the child. In the child, `child` runs the threads, `calling` calls a handler with a `page`, and
`effects` checks what it yields.
"""
