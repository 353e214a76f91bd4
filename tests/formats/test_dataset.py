import json
import weakref
from dataclasses import replace

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from footwork.errors import UserError
from footwork.formats.dataset import Dataset, layout, reader, write_dataset, writer
from tests.formats.arms import ARM, CAMERAS, JOINTS, demonstrations, in_degrees

LENGTHS = (5, 1, 9, 4, 6)
DATA, LISTING = "data/chunk-000/file-000.parquet", "meta/episodes/chunk-000/file-000.parquet"
TOP = "observation.images.top"
VIDEO = f"videos/{TOP}/chunk-000/file-000.mp4"


@pytest.fixture
def folder(tmp_path):
    write_dataset(tmp_path / "set", demonstrations(LENGTHS), fps=10, arm=ARM)
    return tmp_path / "set"


@pytest.fixture
def filmed(folder):
    """With a third camera, whose frame number N has the grey level 10 N, in one video for all episodes."""
    (folder / VIDEO).parent.mkdir(parents=True)
    with av.open(folder / VIDEO, "w", options={"movflags": "faststart"}) as video:
        stream = video.add_stream("libx264", rate=10, width=64, height=48, options={"g": "4", "crf": "5"})
        for index in range(sum(LENGTHS)):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), 10 * index, np.uint8))))
        video.mux(stream.encode())
    listing = pq.read_table(folder / LISTING).to_pydict()
    listing |= {f"videos/{TOP}/{name}_index": [0] * 5 for name in ("chunk", "file")}
    listing[f"videos/{TOP}/from_timestamp"] = [first / 10 for first in listing["dataset_from_index"]]
    pq.write_table(pa.table(listing), folder / LISTING)
    template = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    edit_info(folder, {TOP: {"dtype": "video", "shape": [48, 64, 3]}}, video_path=template)
    return folder


def edit_info(folder, features=None, **fields):
    info = json.loads((folder / "meta/info.json").read_text()) | fields
    for key, changes in (features or {}).items():
        info["features"].setdefault(key, {}).update(changes)
    (folder / "meta/info.json").write_text(json.dumps(info))


def read(folder, **options):
    return list(Dataset(folder, ARM).episodes(**options))


def refusal(folder):
    with pytest.raises(UserError) as caught:
        read(folder)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def assert_as_written(episodes):
    for found, written in zip(episodes, demonstrations(LENGTHS), strict=True):
        assert found.instruction == written.instruction
        np.testing.assert_allclose(found.joint_pos, written.joint_pos, atol=1e-6)
        np.testing.assert_allclose(found.joint_target, written.joint_target, atol=1e-6)
        np.testing.assert_equal(found.images, written.images)
        np.testing.assert_equal(found.extras, written.extras)


def test_what_is_written_is_read(folder):
    dataset = Dataset(folder, ARM)
    assert (len(dataset), dataset.fps, dataset.cameras) == (5, 10, CAMERAS)
    assert_as_written(dataset.episodes())


def test_episodes_spread_over_files_and_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "FILE_BYTES", 18_000)
    monkeypatch.setattr(writer, "FILES_PER_CHUNK", 2)
    assert write_dataset(tmp_path, demonstrations(LENGTHS), fps=10, arm=ARM) == 5
    assert [len(list(chunk.iterdir())) for chunk in sorted((tmp_path / "data").iterdir())] == [2, 1]
    assert_as_written(read(tmp_path))


@pytest.mark.parametrize("rows", [3, 100])
def test_row_groups_need_not_follow_episodes(folder, rows):
    pq.write_table(pq.read_table(folder / DATA), folder / DATA, row_group_size=rows)
    assert_as_written(read(folder))


def test_statistics_are_those_of_the_data_in_lerobots_units(folder):
    episodes = demonstrations(LENGTHS)
    third = pq.read_table(folder / LISTING).to_pylist()[2]
    overall = json.loads((folder / "meta/stats.json").read_text())
    overall = {f"stats/{key}/{name}": x for key, stats in overall.items() for name, x in stats.items()}
    for found, part in ((overall, episodes), (third, episodes[2:3])):
        actions = in_degrees(np.concatenate([x.joint_target for x in part]))
        pixels = np.concatenate([x.images["wrist"] for x in part]).reshape(-1, 3, 1, 1) / 255
        for key, values, step in (
            ("action", actions, 1e-4),
            ("observation.images.wrist", pixels, 1.01 / 255),
        ):
            assert found[f"stats/{key}/count"] == [len(actions)]
            for name in ("min", "max", "mean", "std"):
                np.testing.assert_allclose(found[f"stats/{key}/{name}"], getattr(values, name)(0), atol=1e-4)
            for percent in (1, 10, 50, 90, 99):
                expected = np.percentile(values, percent, axis=0)
                np.testing.assert_allclose(found[f"stats/{key}/q{percent:02d}"], expected, atol=step)


def test_the_writer_keeps_no_frames(tmp_path):
    def episodes():
        earlier = []
        for _ in range(4):
            assert all(frames() is None for frames in earlier[:-1])
            (episode,) = demonstrations([3])
            earlier.append(weakref.ref(episode.images["scene"]))
            yield episode

    assert write_dataset(tmp_path, episodes(), fps=10, arm=ARM) == 4


def test_nothing_is_overwritten(folder):
    for taken in (folder, folder / DATA):
        with pytest.raises(UserError, match="not an empty folder"):
            write_dataset(taken, demonstrations([2]), fps=10, arm=ARM)
    assert_as_written(read(folder))


def test_an_interrupted_write_leaves_nothing(tmp_path):
    def episodes():
        yield from demonstrations([2])
        assert not (tmp_path / "set").exists()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_dataset(tmp_path / "set", episodes(), fps=10, arm=ARM)
    with pytest.raises(UserError, match="no episodes"):
        write_dataset(tmp_path / "set", [], fps=10, arm=ARM)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"joint_pos": np.zeros((0, 6))}, "no steps"),
        ({"joint_target": np.zeros((2, 5))}, "must both have the shape"),
        ({"joint_target": np.full((2, 6), np.nan)}, "not finite"),
        ({"images": {"scene": np.zeros((2, 24, 32, 3))}}, "must give uint8"),
        ({"images": {}}, "differs from the first"),
        ({"extras": {"action": np.zeros((2, 6))}}, "cannot be named 'action'"),
        ({"extras": {"force": np.zeros((3, 6))}}, "'force' must have the shape"),
    ],
)
def test_a_bad_episode_is_refused(tmp_path, changes, cause):
    (good,) = demonstrations([2])
    with pytest.raises(UserError, match=f"episode 1 .*{cause}"):
        write_dataset(tmp_path / "set", [good, replace(good, **changes)], fps=10, arm=ARM)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("size", [None, (6, 10)])
def test_each_episode_gets_its_own_frames_of_a_shared_video(filmed, size):
    episodes = read(filmed, image_size=size)
    frames = np.concatenate([episode.images["top"] for episode in episodes])
    assert frames.shape == (25, *(size or (48, 64)), 3)
    assert episodes[0].images["scene"].shape[1:3] == (size or CAMERAS["scene"])
    np.testing.assert_allclose(frames.mean(axis=(1, 2, 3)), 10 * np.arange(25), atol=3)


def test_without_images_no_video_is_needed(filmed):
    (filmed / VIDEO).unlink()
    assert [episode.images for episode in read(filmed, images=False)] == [{}] * 5


def test_an_episode_too_large_for_memory_is_refused_unless_resized(filmed, monkeypatch):
    monkeypatch.setattr(reader, "MAX_EPISODE_BYTES", 10_000)
    assert "smaller image size" in refusal(filmed)
    assert len(read(filmed, image_size=(8, 8))) == 5


def test_joints_are_matched_by_name(folder):
    before = read(folder)[0]
    first, second, *rest = ARM.lerobot_names
    edit_info(folder, {"action": {"names": {"motors": [second, first, *rest]}}})
    after = read(folder)[0]
    np.testing.assert_array_equal(after.joint_target, before.joint_target[:, [1, 0, 2, 3, 4, 5]])
    np.testing.assert_array_equal(after.joint_pos, before.joint_pos)
    edit_info(folder, {"action": {"names": ["x", "y", "z", "roll", "pitch", "gripper"]}})
    assert "must name the joint 'shoulder_pan'" in refusal(folder)


def test_degrees_are_not_taken_for_radians(folder):
    with pytest.raises(UserError, match="far past its limits"):
        list(Dataset(folder, ARM, units="radians").episodes())


def test_a_dataset_as_other_computers_leave_it(folder):
    info = folder / "meta/info.json"
    info.write_text(info.read_text(), encoding="utf-8-sig", newline="\r\n")
    (folder / LISTING).with_name("._file-000.parquet").write_bytes(b"\0\5\26\7")
    (folder / DATA).symlink_to((folder / DATA).rename(folder.parent / "blob"))  # as in the hub's cache
    tasks = pq.read_table(folder / "meta/tasks.parquet").rename_columns({"task": "__index_level_0__"})
    pq.write_table(tasks.replace_schema_metadata(), folder / "meta/tasks.parquet")
    assert_as_written(read(folder))


@pytest.mark.parametrize("name", ["meta/info.json", "meta/tasks.parquet", LISTING, DATA, VIDEO])
@pytest.mark.parametrize("fraction", [None, 0, 0.5, 0.9])
def test_a_missing_or_truncated_file_is_named(filmed, name, fraction):
    data = (filmed / name).read_bytes()
    (filmed / name).unlink()
    if fraction is not None:
        (filmed / name).write_bytes(data[: int(fraction * len(data))])
    assert name.removesuffix("/chunk-000/file-000.parquet") in refusal(filmed)


def test_a_changed_byte_is_noticed_or_harmless(folder):
    data, refused = (folder / DATA).read_bytes(), 0
    pages_end = len(data) - 8 - pq.read_metadata(folder / DATA).serialized_size
    for place in np.random.default_rng(0).integers(pages_end, size=40):
        (folder / DATA).write_bytes(data[:place] + bytes([data[place] ^ 0x10]) + data[place + 1 :])
        try:
            assert_as_written(read(folder))
        except UserError:
            refused += 1
    assert refused > 30


def test_missing_rows_are_noticed(folder):
    pq.write_table(pq.read_table(folder / DATA).slice(0, 23), folder / DATA)
    assert "episode 4 has 4 of 6 steps" in refusal(folder)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"codebase_version": "v1.6"}, "reads v3.0, v2.1 and v2.0"),
        ({"codebase_version": "v4.0"}, "footwork reads v3.0"),
        ({"fps": 0}, "fps"),
        ({"total_episodes": 6}, "lists 5 episodes"),
        ({"total_episodes": 0}, "has no episodes"),
        ({"data_path": f"../set/{DATA}"}, "outside it"),
        ({"data_path": "data\\..\\..\\x.parquet"}, "outside it"),
        ({"video_path": "/{video_key}.mp4"}, "outside it"),
        ({"video_path": None}, "no video_path"),
    ],
)
def test_a_bad_description_is_refused(filmed, fields, cause):
    edit_info(filmed, **fields)
    assert cause in refusal(filmed)


def test_a_camera_of_an_unknown_type_is_not_dropped_in_silence(folder):
    edit_info(folder, {"observation.images.scene": {"dtype": "Image"}})
    assert "has the dtype 'Image'" in refusal(folder)


@pytest.fixture
def v2(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "FILES_PER_CHUNK", 2)
    write_dataset(tmp_path / "v2", demonstrations(LENGTHS), fps=10, arm=ARM, version="v2.1")
    return tmp_path / "v2"


def test_v2_1_is_written_as_openpis_lerobot_lays_it_out(v2):
    info = json.loads((v2 / "meta/info.json").read_text())
    assert (info["codebase_version"], info["total_chunks"], info["total_frames"]) == ("v2.1", 3, 25)
    third = pq.read_table(v2 / "data/chunk-001/episode_000002.parquet")
    assert third["index"].to_pylist() == list(range(6, 15))
    declared = json.loads(third.schema.metadata[b"huggingface"])["info"]["features"]
    assert declared["observation.images.wrist"] == {"_type": "Image"}
    stats = json.loads((v2 / "meta/episodes_stats.jsonl").read_text().splitlines()[2])
    mean = in_degrees(demonstrations(LENGTHS)[2].joint_target).mean(0)
    np.testing.assert_allclose(stats["stats"]["action"]["mean"], mean, atol=1e-4)
    assert_as_written(read(v2))


@pytest.mark.parametrize("version", ["v2.1", "v2.0"])
def test_v2_is_read_with_a_video_for_each_episode(v2, version):
    for episode, length in enumerate(LENGTHS):
        path = v2 / f"videos/chunk-00{episode // 2}/{TOP}/episode_00000{episode}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(path, "w") as video:
            stream = video.add_stream("libx264", rate=10, width=32, height=32, options={"crf": "5"})
            for index in sum(LENGTHS[:episode]) + np.arange(length):
                video.mux(
                    stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), 10 * index, np.uint8)))
                )
            video.mux(stream.encode())
    template = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    edit_info(
        v2, {TOP: {"dtype": "video", "shape": [32, 32, 3]}}, video_path=template, codebase_version=version
    )
    frames = np.concatenate([episode.images["top"] for episode in read(v2)])
    np.testing.assert_allclose(frames.mean(axis=(1, 2, 3)), 10 * np.arange(25), atol=3)


@pytest.mark.parametrize("name", ["meta/episodes.jsonl", "meta/tasks.jsonl"])
def test_a_truncated_list_of_v2_is_named(v2, name):
    (v2 / name).write_bytes((v2 / name).read_bytes()[:-9])
    assert name in refusal(v2)


def test_a_dataset_in_the_old_joint_convention_is_refused(v2):
    edit_info(v2, {"action": {"names": [f"main_{joint}" for joint in JOINTS]}})
    assert "before June 2025" in refusal(v2)


def recorded(folder, values, robot_type="so101_follower"):
    """Put these (25, 6) values in place of the state and the action."""
    columns = pq.read_table(folder / DATA).to_pydict()
    columns |= dict.fromkeys(["action", "observation.state"], np.float32(values).tolist())
    pq.write_table(pa.table(columns), folder / DATA)
    edit_info(folder, robot_type=robot_type)
    return folder


WITHIN_100 = np.random.default_rng(0).uniform(5, 90, (25, 6))


@pytest.mark.parametrize("robot_type", ["so101_follower", "so101"])
@pytest.mark.parametrize("end", [-100, 100])
def test_joints_that_stop_at_100_need_their_units_stated(folder, caplog, robot_type, end):
    values = WITHIN_100.copy()
    values[-1, 2] = end
    assert "elbow_flex stop at exactly 100" in refusal(recorded(folder, values, robot_type))
    last = list(Dataset(folder, ARM, "range").episodes())[-1]
    assert last.joint_pos[-1, 2] == pytest.approx(1.6 * end / 100) and "exactly" not in caplog.text
    list(Dataset(folder, ARM, "degrees").episodes())
    assert "is taken to be in degrees" in caplog.text


def test_lerobots_data_needs_its_units_stated_unless_they_can_only_be_degrees(folder):
    assert "state the units" in refusal(recorded(folder, WITHIN_100))
    ticks = np.random.default_rng(1).integers(1100, 3000, (25, 6))
    assert "state the units" in refusal(recorded(folder, (ticks - 800) / 2411 * 200 - 100))
    for degrees in ((ticks - 2005.5) * 360 / 4095, WITHIN_100 * [1, 1, 1, 1, 1.5, 1]):
        found = np.concatenate([x.joint_pos for x in read(recorded(folder, degrees))])
        np.testing.assert_allclose(found[:, :5], np.radians(degrees[:, :5]), atol=1e-6)


def test_our_own_data_is_in_degrees_even_at_a_limit_of_100_degrees(folder):
    limits, values = ARM.joint_limits.copy(), WITHIN_100.copy()
    limits[1], values[0, 1] = np.radians([-100, 100]), -100
    first = next(Dataset(recorded(folder, values, "so101"), replace(ARM, joint_limits=limits)).episodes())
    np.testing.assert_allclose(first.joint_pos[0, :5], np.radians(values[0, :5]), atol=1e-6)


def test_a_calibration_gives_the_real_arms_angles(folder, tmp_path, caplog):
    file, ticks = tmp_path / "arm.json", [2730, 2400, 2200, 2300, 3850, 1600]
    file.write_text(json.dumps({x: {"range_min": 99, "range_max": 99 + n} for x, n in zip(JOINTS, ticks)}))
    recorded(folder, np.full((25, 6), 50), "so100_follower")
    pose = next(Dataset(folder, ARM, "range", file).episodes()).joint_pos[0]
    np.testing.assert_allclose(np.degrees(pose), [60, 52.7, 48.3, 50.5, 84.6, 70.3 - 14.3], atol=0.06)
    assert "SO-100" in caplog.text and "without the arm's calibration" not in caplog.text
    file.write_text(json.dumps({"shoulder_pan": {"range_min": 900, "range_max": 900}}))
    with pytest.raises(UserError, match="no valid range_min and range_max for shoulder_pan"):
        Dataset(folder, ARM, "range", file)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_recorded_task_is_known_after_an_editor_has_saved_it(folder, encoding):
    (folder / layout.SOURCE).write_text("so101-pick\r\n", encoding)
    assert layout.recorded_task(folder) == "so101-pick"


def test_a_null_instruction_is_not_read_as_the_word_none(folder, tmp_path):
    write_dataset(old := tmp_path / "old", demonstrations([2]), fps=10, arm=ARM, version="v2.1")
    (old / layout.V2_TASKS).write_text('{"task_index": 0, "task": null}')
    pq.write_table(pa.table({"task_index": [0], "task": pa.nulls(1, pa.string())}), folder / layout.TASKS)
    assert "task is null" in refusal(old) and "task is null" in refusal(folder)
