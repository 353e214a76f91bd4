import json

import numpy as np
import pytest

pytest.importorskip("lerobot", reason="needs lerobot; run .ci/integrations")

from lerobot.datasets import LeRobotDataset

from footwork.formats.dataset import Dataset, write_dataset, writer
from tests.formats.arms import ARM, CAMERAS, JOINTS, WORDINGS, demonstrations, in_degrees

LENGTHS = (5, 2, 9, 4)


def as_bytes(image):
    return (image.permute(1, 2, 0) * 255).round().byte().numpy()


def record(folder, episodes, dtype, order=slice(None), **options):
    """As LeRobot records an SO-101, with its joints in the given order."""
    joints = {"dtype": "float32", "shape": (6,), "names": [f"{joint}.pos" for joint in JOINTS[order]]}
    features = {"action": joints, "observation.state": dict(joints)}
    for camera, frames in episodes[0].images.items():
        names = ["height", "width", "channels"]
        features[f"observation.images.{camera}"] = {"dtype": dtype, "shape": frames.shape[1:], "names": names}
    for key, values in episodes[0].extras.items():
        features[key] = {"dtype": "float32", "shape": values.shape[1:], "names": None}
    dataset = LeRobotDataset.create("test/set", 10, features, root=folder, use_videos=dtype == "video")
    dataset.meta.update_chunk_settings(**options)
    for episode in episodes:
        for step in range(len(episode.joint_pos)):
            frame = {f"observation.images.{camera}": x[step] for camera, x in episode.images.items()}
            frame |= {key: values[step] for key, values in episode.extras.items()}
            frame["observation.state"] = in_degrees(episode.joint_pos[step])[order].copy()
            frame["action"] = in_degrees(episode.joint_target[step])[order].copy()
            dataset.add_frame(frame | {"task": episode.instruction})
        dataset.save_episode(**({"parallel_encoding": False} if dtype == "video" else {}))
    dataset.finalize()


@pytest.mark.parametrize("file_bytes", [writer.FILE_BYTES, 1])
def test_lerobot_reads_our_numbers_and_pixels(tmp_path, monkeypatch, file_bytes):
    monkeypatch.setattr(writer, "FILE_BYTES", file_bytes)
    monkeypatch.setattr(writer, "FILES_PER_CHUNK", 3)
    episodes = demonstrations(LENGTHS)
    write_dataset(tmp_path, episodes, fps=10, arm=ARM)
    dataset = LeRobotDataset("test/set", root=tmp_path, delta_timestamps={"action": [0, 0.1]})
    assert (dataset.num_episodes, len(dataset), dataset.fps) == (4, 20, 10)
    assert list(dataset.meta.tasks.index) == list(WORDINGS)
    steps = [(episode, step) for episode in episodes for step in range(len(episode.joint_pos))]
    for index, (episode, step) in enumerate(steps):
        item, following = dataset[index], min(step + 1, len(episode.joint_pos) - 1)
        assert item["task"] == episode.instruction
        assert item["action_is_pad"].tolist() == [False, following == step]
        np.testing.assert_allclose(
            item["action"], in_degrees(episode.joint_target[[step, following]]), atol=1e-4
        )
        np.testing.assert_allclose(item["observation.state"], in_degrees(episode.joint_pos[step]), atol=1e-4)
        for key, values in episode.extras.items():
            np.testing.assert_array_equal(item[key].reshape(-1), values[step])
        for camera in CAMERAS:
            np.testing.assert_array_equal(
                as_bytes(item[f"observation.images.{camera}"]), episode.images[camera][step]
            )
    assert len(LeRobotDataset("test/set", root=tmp_path, episodes=[1, 3])) == 6


def test_our_description_and_statistics_are_lerobots(tmp_path):
    episodes = demonstrations(LENGTHS)
    write_dataset(tmp_path / "ours", episodes, fps=10, arm=ARM)
    record(tmp_path / "theirs", episodes, "image")
    ours, theirs = (LeRobotDataset("test/set", root=tmp_path / name).meta for name in ("ours", "theirs"))
    assert ours.features == theirs.features
    assert set(ours.episodes.column_names) == set(theirs.episodes.column_names)
    assert ours.stats.keys() == theirs.stats.keys()
    for key, stats in theirs.stats.items():
        assert {name: x.shape for name, x in ours.stats[key].items()} == {
            n: x.shape for n, x in stats.items()
        }
        # Not the quantiles, which LeRobot only bounds by those of the episodes.
        for name in ("min", "max", "mean", "std", "count"):
            np.testing.assert_allclose(ours.stats[key][name], stats[name], atol=1e-3, err_msg=f"{key} {name}")


def test_lerobot_can_add_to_our_dataset(tmp_path):
    write_dataset(tmp_path, demonstrations(LENGTHS), fps=10, arm=ARM)
    dataset = LeRobotDataset.resume("test/set", root=tmp_path)
    frame = {
        key: np.full(feature["shape"], 20, "uint8" if feature["dtype"] == "image" else "float32")
        for key, feature in dataset.features.items()
        if "index" not in key and key != "timestamp"
    }
    for _ in range(3):
        dataset.add_frame(frame | {"task": "rest"})
    dataset.save_episode()
    dataset.finalize()
    *_, last = episodes = list(Dataset(tmp_path, ARM).episodes())
    assert (len(episodes), last.instruction, last.images["wrist"].mean()) == (5, "rest", 20)


@pytest.mark.parametrize("dtype", ["video", "image"])
@pytest.mark.parametrize("several_files", [False, True])
def test_we_read_what_lerobot_recorded(tmp_path, dtype, several_files):
    written, folder = demonstrations(LENGTHS, {"front": (64, 96), "wrist": (64, 64)}), tmp_path / "set"
    small = {"chunks_size": 2, "data_files_size_in_mb": 0.001, "video_files_size_in_mb": 0.001}
    record(folder, written, dtype, order=slice(None, None, -1), **(small if several_files else {}))
    assert (len(list(folder.glob("data/chunk-*"))) > 1) == several_files
    if dtype == "video":
        assert len(list(folder.glob("videos/*front/*/*.mp4"))) == (4 if several_files else 1)
    assert (
        json.loads((folder / "meta/info.json").read_text())["features"]["action"]["names"][0] == "gripper.pos"
    )

    ours, theirs = Dataset(folder, ARM), LeRobotDataset("test/set", root=folder, video_backend="pyav")
    assert (len(ours), ours.fps, ours.cameras) == (4, 10, {"front": (64, 96), "wrist": (64, 64)})
    episodes = list(ours.episodes())
    for found, episode in zip(episodes, written, strict=True):
        assert found.instruction == episode.instruction
        np.testing.assert_allclose(found.joint_pos, episode.joint_pos, atol=1e-5)
        np.testing.assert_allclose(found.joint_target, episode.joint_target, atol=1e-5)
        np.testing.assert_equal(found.extras, episode.extras)
    for camera in ours.cameras:
        decoded = [as_bytes(theirs[index][f"observation.images.{camera}"]) for index in range(20)]
        np.testing.assert_array_equal(np.concatenate([x.images[camera] for x in episodes]), decoded)
