"""A real MediaWiki on SQLite, served by PHP's built-in server on loopback."""

import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

MEDIAWIKI = Path("/usr/share/mediawiki")
# The wiki has no means to call out.
PHP = [
    *("php", "-d", "allow_url_fopen=0"),
    *("-d", "disable_functions=curl_exec,curl_multi_exec,fsockopen,pfsockopen,stream_socket_client,mail"),
]
SETTINGS = """
$wgServer = 'http://' . ($_SERVER['HTTP_HOST'] ?? '127.0.0.1');
$wgEnableUploads = true;
$wgUploadDirectory = __DIR__ . '/images';
$wgCacheDirectory = __DIR__ . '/cache';
$wgTmpDirectory = __DIR__;
$wgUseImageMagick = false;
$wgUseInstantCommons = false;
$wgPingback = false;
$wgEnableEmail = false;
$wgJobRunRate = 0;
$wgMainCacheType = CACHE_NONE;
"""


def is_installed():
    return MEDIAWIKI.is_dir() and shutil.which("php") is not None


@contextmanager
def serving(folder, uploads):
    """Yield the URL of a new wiki that holds `uploads`, a folder of pictures with descriptions in .txt files."""
    config = folder / "LocalSettings.php"
    environment = os.environ | {"MW_CONFIG_FILE": str(config), "MW_INSTALL_PATH": str(MEDIAWIKI)}

    def maintain(script, *arguments):
        command = [*PHP, MEDIAWIKI / "maintenance" / script, *arguments]
        done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    maintain(
        *("install.php", "--dbtype=sqlite", f"--dbpath={folder}/data", f"--confpath={folder}", "--scriptpath="),
        *("--server=http://127.0.0.1", "--skins=", "--pass=only-for-this-test", "Test wiki", "Admin"),
    )
    config.write_text(config.read_text() + SETTINGS)
    maintain("importImages.php", "--comment-ext=txt", uploads)
    maintain("rebuildtextindex.php")
    (folder / "api.php").write_text(f"<?php chdir('{MEDIAWIKI}'); require '{MEDIAWIKI}/api.php';")

    log = folder / "server.log"
    command = [*PHP, "-d", "opcache.enable_cli=1", "-S", "127.0.0.1:0", "-t", folder]
    with log.open("w") as output, subprocess.Popen(command, env=environment, stdout=output, stderr=output) as server:
        try:
            while not (started := re.search(r"\((http://127\.0\.0\.1:\d+)\) started", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.02)
            yield started[1]
        finally:
            server.terminate()
