from tests.support import cli, cli_json, encoded, listed, picture, write_files


def test_check_finds_damage_and_the_same_commands_mend_it(serve, tmp_path):
    site = serve(
        {"/1.jpg": encoded(picture(1)), "/2.jpg": encoded(picture(2)), "/copy.jpg": encoded(picture(2, (300, 225)))}
    )
    write_files(
        tmp_path, {"urls.txt": "\n".join(site.url + path for path in site.routes).encode(), "own/a/3.jpg": picture(3)}
    )
    pool = tmp_path / "pool"

    def fill():
        cli("crawl", pool, "--urls", tmp_path / "urls.txt", "--allow-private-hosts")
        cli("add", pool, tmp_path / "own")
        assert cli_json("check", pool)["files"] == 4
        return [row | {"fetched_at": None} for row in listed(pool)]

    whole = fill()
    (pool / whole[1]["file"]).write_bytes(encoded(picture(9)))
    (pool / whole[3]["file"]).unlink()
    for _ in range(2):
        result = cli_json("check", pool, expect=1)
        assert result["damaged"] == {whole[1]["file"]: "altered", whole[3]["file"]: "missing"}
        assert (result["queued_urls"], result["queued_files"]) == (1, 1)
    assert [row["status"] for row in listed(pool)] == ["kept", "pending", "kept", "pending"]
    assert fill() == whole
    assert (len(site.asked("/1.jpg")), len(site.asked("/2.jpg"))) == (1, 2)


def test_files_that_come_back_need_no_second_download(serve, tmp_path):
    site = serve({f"/{n}.jpg": encoded(picture(n % 3, (320 - n, 240))) for n in range(5)})
    urls = write_files(tmp_path, {"urls.txt": "\n".join(site.url + path for path in site.routes).encode()}) / "urls.txt"
    pool = tmp_path / "pool"
    cli("crawl", pool, "--urls", urls, "--allow-private-hosts")
    whole = listed(pool)
    (pool / "images").rename(tmp_path / "unmounted")
    assert cli_json("check", pool, expect=1)["damaged_files"] == 5
    assert {row["status"] for row in listed(pool)} == {"pending"}
    (tmp_path / "unmounted").rename(pool / "images")
    assert cli_json("check", pool)["restored"] == 5
    cli("crawl", pool, "--urls", urls, "--allow-private-hosts")
    assert listed(pool) == whole and len(site.asked("/1.jpg")) == 1
