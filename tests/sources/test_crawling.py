"""Several sources in one real crawl."""

from collections import Counter
from urllib.parse import quote_plus

from tests.sources.services import KEYS, TOKEN, Answer
from tests.support import cli, cli_json, listed


def crawl_arguments(workspace, services, *sources):
    chosen = [word for name in sources for word in ("--source", f"{name}={services.url}")]
    return ("crawl", workspace, "--categories", "kitchen", "--adjectives", "none", "--allow-private-hosts", *chosen)


def test_a_spent_quota_parks_one_source_until_the_next_run_while_another_goes_on(services, tmp_path):
    services.total = 40
    services.first_photo = {("commons", "kitchen"): 1000}
    services.quota["/search.json"] = 1
    arguments = crawl_arguments(tmp_path, services, "serpapi-bing", "commons")

    first = cli_json(*arguments)
    assert list(first["stopped_sources"]) == ["serpapi-bing"]
    assert first["stored"] == 28 + 40

    services.quota.clear()
    second = cli_json(*arguments)
    assert (second["stopped_sources"], second["calls"], second["stored"]) == ({}, {"serpapi-bing": 1}, 12)


def test_no_key_reaches_the_workspace_or_the_output(services, registered, tmp_path):
    """Each service gives one page, and then an error that repeats the request."""
    services.total = 600
    made, answer = Counter(), services.answer

    def echo_after_one_page(call):
        made[call.path] += 1
        if made[call.path] == 1:
            return answer(call)
        request = (
            f"{call.query.get('api_key')} {quote_plus(call.query.get('api_key', ''))} {call.headers['Authorization']}"
        )
        return Answer({"error": f"Denied: {request}"}, 403)

    services.answer = echo_after_one_page
    services.photo = lambda number: f"{services.url}/photos/{number % 10}.jpg"
    done = cli(*crawl_arguments(tmp_path, services, "flickr", "openverse", "serpapi"), "--json", "--per-category", 5000)

    assert done.stdout.count("Denied") == 3
    assert listed(tmp_path)
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    for secret in (*KEYS.values(), TOKEN):
        for spelling in (secret, quote_plus(secret)):
            assert spelling not in done.stdout + done.stderr
            assert spelling.encode() not in written
