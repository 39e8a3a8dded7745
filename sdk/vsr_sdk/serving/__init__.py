"""`vsr-sdk serve` and `vsr-sdk record`: a WebSocket for apps, and the page that is its first client."""
