"""The interactive viewer: a JSON API over live runs, and the page in `static/` that draws them."""
