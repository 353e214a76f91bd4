import json
import socket
import threading

import msgpack
import numpy as np
import pytest

from footwork.formats.vla.base import BaseFailure, ask
from footwork.policies.bases import BaseSettings, open_base, openpi
from tests.bases.servers import answering, array, hold_still, serving
from tests.formats.arms import ARM, in_degrees, random_view

SMALL = BaseSettings(image_size=(8, 12), concurrency=1)


def test_each_robot_is_asked_about_in_the_servers_units():
    questions, view = [], random_view(3, cameras={"scene": (224, 224), "wrist": (224, 224)})

    def policy(question):
        questions.append(question)
        return {"actions": array([question["observation/state"], [90, 0, -45, 0, 0, 100]], ">f8")}

    with serving(answering(policy)) as address:
        base = open_base(address, ARM, BaseSettings(concurrency=1))
        chunk, features = ask(base, view)
        base.close()
    assert (base.step_s, features) == (0.1, None)
    assert [question["prompt"] for question in questions] == view.instructions
    np.testing.assert_array_equal([x["observation/image"] for x in questions], view.images["scene"])
    np.testing.assert_array_equal([x["observation/wrist_image"] for x in questions], view.images["wrist"])
    states = [question["observation/state"] for question in questions]
    np.testing.assert_allclose(states, in_degrees(view.joint_pos), atol=1e-4)
    np.testing.assert_allclose(chunk[:, 0], view.joint_pos, atol=1e-6)
    np.testing.assert_allclose(chunk[:, 1], [[np.pi / 2, 0, -np.pi / 4, 0, 0, 1.75]] * 3, atol=1e-6)


def test_requests_are_under_way_at_once_and_each_robot_gets_its_own_answer():
    together, view, faulty = threading.Barrier(4, timeout=30), random_view(12), []

    def policy(question):
        assert "prompt" not in question
        return "Boom" if together.wait() == 2 and faulty else hold_still(question)

    settings = BaseSettings(concurrency=4, cameras=("none=image",), prompt_key="none")
    with serving(answering(policy)) as address:
        base = open_base(address, ARM, settings)
        np.testing.assert_allclose(ask(base, view).action_chunk[:, 0], view.joint_pos, atol=1e-6)
        faulty.append(True)
        with pytest.raises(BaseFailure, match="failed with: Boom"):
            base(random_view(4))
        faulty.clear()
        np.testing.assert_allclose(ask(base, view).action_chunk[:, 0], view.joint_pos, atol=1e-6)
        base.close()
    assert not (base.cameras or base.needs.instruction)


def test_keys_size_units_and_rate_are_settings():
    keys = {"state_key": "q", "prompt_key": "say", "action_key": "go", "cameras": ("wrist=hand", "none=top")}
    settings = BaseSettings(**keys, image_size=(8, 12), units="radians", rate_hz=50)
    questions, view = [], random_view(1)
    with serving(answering(lambda x: questions.append(x) or {"go": [x["q"].tolist()]})) as address:
        base = open_base(address, ARM, settings)
        np.testing.assert_array_equal(ask(base, view).action_chunk[:, 0], view.joint_pos)
        base.close()
    assert (base.cameras, base.step_s) == ({"wrist": (8, 12)}, 0.02)
    assert {key: np.shape(x) for key, x in questions[0].items()} == {"q": (6,), "say": (), "hand": (8, 12, 3)}


GOOD = array(np.full((4, 6), 10))
FAULTS = {
    "closed the connection": None,
    "failed with: KeyError: 'state' +.2J;": "Traceback:\n  File x\nKeyError: 'state' \x1b[2J\n",
    "not msgpack": b"\xc1 nonsense",
    "list in place of a map": msgpack.packb([1, 2]),
    "without 'actions'.*'action'": {"action": GOOD},
    r"shape \(4, 7\), not \(steps, 6\)": {"actions": array(np.ones((4, 7)))},
    r"shape \(6,\)": {"actions": array(np.ones(6))},
    r"shape \(0, 6\)": {"actions": array(np.ones((0, 6)))},
    "not finite": {"actions": array(np.full((4, 6), np.nan))},
    "far past its limits": {"actions": array(np.full((4, 6), 2048))},
    "not an array": {"actions": GOOD | {b"dtype": "|O"}},
    "not an array of": {"actions": GOOD | {b"shape": (10**9, 6)}},
    "not an array of numbers": {"actions": [["1"] * 6]},
    "4 steps and then 5": {"actions": array(np.full((5, 6), 10))},
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_one_clear_line_and_the_next_call_starts_afresh(cause):
    answers = iter([{"actions": GOOD}, FAULTS[cause], {"actions": GOOD}])
    with serving(answering(lambda _: next(answers))) as address:
        base = open_base(address, ARM, SMALL)
        with pytest.raises(BaseFailure, match=cause) as caught:
            base(random_view(2))
        assert address in str(caught.value) and str(caught.value).isprintable()
        assert base(random_view(1)).action_chunk.shape == (1, 4, 6)
        base.close()


def test_an_answer_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(openpi, "MAX_ANSWER_BYTES", 50)
    with serving(answering(hold_still)) as address, pytest.raises(BaseFailure, match="too big"):
        open_base(address, ARM, SMALL)(random_view(1))


def hurry(base, timeout_s):
    """Changes the timeout once connected, so that a slow machine cannot time out too early."""
    base._settings = base._settings.model_copy(update={"timeout_s": timeout_s})


def test_a_late_answer_is_not_taken_for_the_next_one():
    late, asked = threading.Event(), random_view(1, seed=1)

    def policy(question):
        late.wait(60)
        return hold_still(question)

    with serving(answering(policy)) as address:
        base = open_base(address, ARM, SMALL)
        hurry(base, 0.2)
        with pytest.raises(BaseFailure, match=r"did not answer within 0\.2 s"):
            base(random_view(1))
        late.set()
        hurry(base, 60)
        np.testing.assert_allclose(base(asked).action_chunk[:, 0], asked.joint_pos, atol=1e-6)
        base.close()


def test_a_server_that_stops_reading_times_out():
    done = threading.Event()

    def deaf(connection):
        with connection.recv_flow_control:  # which its reading thread needs
            connection.send(msgpack.packb({}))
            done.wait(60)

    with serving(deaf) as address:
        base = open_base(address, ARM, BaseSettings(image_size=(2048, 2048)))  # more than sockets buffer
        hurry(base, 0.2)
        with pytest.raises(BaseFailure, match="did not answer"):
            base(random_view(1))
        done.set()


def test_a_server_that_never_greets_times_out():
    with serving(lambda x: x.recv()) as address, pytest.raises(BaseFailure, match="did not answer"):
        open_base(address, ARM, BaseSettings(timeout_s=0.2))


def test_a_port_that_refuses_or_is_silent():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(BaseFailure, match=f"cannot connect to the server ws://{host} ") as caught:
            open_base(f"ws://me:secret@{host}?token=secret", ARM, SMALL)
        assert "secret" not in str(caught.value)
        ours.listen()
        with pytest.raises(BaseFailure, match="did not answer"):
            open_base(f"ws://{host}", ARM, BaseSettings(timeout_s=0.2))


def test_there_is_no_default_host():
    with pytest.raises(BaseFailure, match="hostname"):
        open_base("ws://", ARM, SMALL)


def test_the_api_key_comes_from_the_environment(monkeypatch):
    def guard(connection, request):
        return None if request.headers.get("Authorization") == "Api-Key k" else connection.respond(401, "")

    with serving(answering(hold_still), process_request=guard) as address:
        with pytest.raises(BaseFailure, match="401"):
            open_base(address, ARM, SMALL)
        monkeypatch.setenv("FOOTWORK_BASE_API_KEY", "k")
        open_base(address, ARM, SMALL).close()


def test_a_missing_camera_is_named():
    with serving(answering(hold_still)) as address:
        base = open_base(address, ARM, SMALL)
        with pytest.raises(BaseFailure, match="needs the camera 'wrist'; there are: scene"):
            base(random_view(1, cameras={"scene": (8, 12)}))
        base.close()


def test_images_of_another_shape_are_padded_and_not_stretched():
    questions, view = [], random_view(1, cameras={"scene": (480, 640), "wrist": (64, 32)})
    for frames in view.images.values():
        frames[:] = 200
    with serving(answering(lambda x: questions.append(x) or hold_still(x))) as address:
        base = open_base(address, ARM, BaseSettings(camera_size=(480, 640)))
        ask(base, view)
        base.close()
    assert base.cameras["scene"] == (480, 640)
    wide, tall = np.zeros((2, 224, 224, 3))
    wide[28:196], tall[:, 56:168] = 200, 200
    np.testing.assert_array_equal(questions[0]["observation/image"], wide)
    np.testing.assert_array_equal(questions[0]["observation/wrist_image"], tall)


def test_a_calibration_scales_the_gripper_and_is_kept_as_numbers(tmp_path, caplog):
    file = tmp_path / "arm.json"
    file.write_text(json.dumps({x: {"range_min": 1000, "range_max": 3048} for x in ARM.joint_names}))
    kept = BaseSettings(units="range", calibration=file).for_policy_file(ARM)
    assert kept == {"units": "range", "sweep_deg": [180] * 6}
    with serving(answering(lambda _: {"actions": array([[50] * 6])})) as address:
        base = open_base(address, ARM, BaseSettings(**kept))
        chunk = ask(base, random_view(1)).action_chunk
        base.close()
        np.testing.assert_allclose(chunk[0, 0], [np.pi / 4] * 5 + [np.pi / 2 - 0.25], atol=1e-6)
        assert not caplog.text
        open_base(address, ARM, BaseSettings()).close()
    assert "state its units" in caplog.text
