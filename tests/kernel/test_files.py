"""Paths, atomic replacement, file locks and the JSON cache."""

import os
import resource
import stat

import pytest

from allbeads.errors import AbError, TimedOutError
from allbeads.files import Paths, file_lock, get_stat_signature, load_or_compute_cached, read_file, replace_file


def test_relative_xdg_directories_ignored():
    paths = Paths.from_environment(
        {"HOME": "/h", "XDG_CONFIG_HOME": "/c", "XDG_CACHE_HOME": "relative", "XDG_STATE_HOME": ""}
    )
    assert paths == ("/h", "/c/allbeads/config.toml", "/h/.cache/allbeads", "/h/.local/state/allbeads")


def test_expand_and_shorten():
    paths = Paths.from_environment({"HOME": "/h"})
    assert [paths.expand(path, "/at") for path in ("~", "~/a/", "../b", "/c")] == ["/h", "/h/a", "/b", "/c"]
    assert [paths.shorten(path) for path in ("/h/a", "/house")] == ["~/a", "/house"]


def test_read_rejects_fifo_and_oversized_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(AbError, match="not a regular file"):
        read_file(str(tmp_path / "pipe"))
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(17 << 20)
    with pytest.raises(AbError, match="limit of 16 MiB"):
        read_file(str(tmp_path / "huge"))


def test_replace_preserves_symlink_and_mode(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o664)
    link.symlink_to(target)
    replace_file(str(link), b"new")
    assert (link.is_symlink(), target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (True, "new", 0o664)
    assert sorted(os.listdir(tmp_path)) == ["link", "target"]


def test_failed_replace_leaves_only_original(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError) as raised:
            replace_file(str(path), b"x" * 1000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (raised.value.filename, path.read_text(), os.listdir(tmp_path)) == (str(path), "old", ["file"])


@pytest.mark.parametrize("name", ["file", "."])
def test_lock_is_exclusive_and_released(tmp_path, name):
    path = str(tmp_path / name)
    for _ in range(2):
        with pytest.raises(TimedOutError, match="Another process"), file_lock(path, 0):
            held = True
            with file_lock(path, 0.02):
                held = False
        assert held
    with file_lock(path, 0):
        pass


def test_signature_changes_with_same_size_and_mtime(tmp_path):
    path = str(tmp_path / "file")
    signatures = [get_stat_signature([path])]
    for data in (b"a", b"b"):
        replace_file(path, data)
        os.utime(path, (0, 0))
        signatures.append(get_stat_signature([path]))
    assert signatures[0] != signatures[1] != signatures[2] == get_stat_signature([path])


def test_cache_hit_requires_same_key(tmp_path):
    path = str(tmp_path / "new" / "cache")
    assert load_or_compute_cached(path, "a", lambda: 1) == 1
    assert load_or_compute_cached(path, "a", lambda: 2) == 1
    assert load_or_compute_cached(path, "b", lambda: 3) == 3


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b"null", b'{"key": "a"}', b"\xff\xfe\x00"])
def test_damaged_cache_rebuilt(tmp_path, content):
    path = tmp_path / "cache"
    path.write_bytes(content)
    assert [load_or_compute_cached(str(path), "a", lambda v=value: v) for value in (1, 2)] == [1, 1]


def test_unwritable_cache_ignored(tmp_path):
    (tmp_path / "file").touch()
    assert load_or_compute_cached(str(tmp_path / "file" / "cache"), "a", lambda: 1) == 1
