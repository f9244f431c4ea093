"""Watch and steer a running crawl.

`commands` checks what any front end asks for, and `command_queue` carries it to the driver.
`server` is the JSON API with its page, which `client` finds through a `run_file`.
"""
