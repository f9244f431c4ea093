"""Watch and steer a running crawl: its `commands`, the `server` with its page, and a `client`."""
