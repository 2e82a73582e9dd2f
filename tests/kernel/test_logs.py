import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from allbeads.logs import create_file_logger
from allbeads.state import JsonFormat


def read_entries(*paths):
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def test_mapping_is_written_as_one_line(tmp_path):
    create_file_logger(str(tmp_path / "a.jsonl"), JsonFormat(1), durable=True).info({"text": "100%s\né"})
    create_file_logger(str(tmp_path / "b.jsonl")).info({"event": "note"})
    assert (tmp_path / "a.jsonl").read_text() == '{"version": 1, "text": "100%s\\n\\u00e9"}\n'
    assert (tmp_path / "b.jsonl").read_text() == '{"event": "note"}\n'


def test_text_message_includes_level_and_traceback(tmp_path):
    logger = create_file_logger(str(tmp_path / "log.jsonl"))
    logger.error("Cycle %d failed", 3, exc_info=ValueError("bad value"))
    [entry] = read_entries(tmp_path / "log.jsonl")
    assert (entry["event"], entry["text"]) == ("error", "Cycle 3 failed\nValueError: bad value")


def test_rotation_bounds_the_size_and_keeps_files_private(tmp_path):
    logger = create_file_logger(str(tmp_path / "log.jsonl"), max_bytes=100)
    for number in range(50):
        logger.info({"number": number})
    assert {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == dict.fromkeys(
        ["log.jsonl", "log.1.jsonl", "log.lock"], 0o600
    )
    assert all(path.stat().st_size <= 100 for path in tmp_path.iterdir())
    numbers = [entry["number"] for entry in read_entries(tmp_path / "log.1.jsonl", tmp_path / "log.jsonl")]
    assert numbers == list(range(numbers[0], 50))


def test_independent_writers_lose_nothing_across_a_rotation(tmp_path):
    def write_entries(first):
        logger = create_file_logger(str(tmp_path / "log.jsonl"), max_bytes=2000)
        for number in range(first, first + 50):
            logger.info({"number": number})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_entries, range(0, 200, 50)))
    entries = read_entries(tmp_path / "log.1.jsonl", tmp_path / "log.jsonl")
    assert sorted(entry["number"] for entry in entries) == list(range(200))


def test_truncated_line_is_terminated(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"trunc')
    create_file_logger(str(tmp_path / "log.jsonl"), lock_path=str(tmp_path)).info({"number": 1})
    assert (tmp_path / "log.jsonl").read_text() == '{"trunc\n{"number": 1}\n'


def test_failed_write_raises(tmp_path):
    with pytest.raises(TypeError, match="not JSON serializable"):
        create_file_logger(str(tmp_path / "log.jsonl")).info({"value": object()})
    os.symlink(tmp_path / "target", tmp_path / "link.jsonl")
    with pytest.raises(OSError, match="symbolic links"):
        create_file_logger(str(tmp_path / "link.jsonl")).info({"number": 1})
    assert not (tmp_path / "target").exists()
