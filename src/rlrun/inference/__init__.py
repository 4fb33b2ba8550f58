"""Using a saved agent: loading it, acting, and recording datasets and videos."""
