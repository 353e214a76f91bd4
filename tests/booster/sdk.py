"""Booster's own SDK, confined to loopback. As a program, it is a controller that tries a T1 out."""

import json
import os
import sys
import tempfile
import time

# With no interface named, the SDK takes its participant from this profile. It has no multicast locator.
_LOCALHOST = "<locator><udpv4><address>127.0.0.1</address></udpv4></locator>"
PROFILE = f"""<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
<transport_descriptors><transport_descriptor><transport_id>lo</transport_id><type>UDPv4</type>
<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList></transport_descriptor></transport_descriptors>
<participant profile_name="booster_dds" is_default_profile="true"><rtps>
<userTransports><transport_id>lo</transport_id></userTransports><useBuiltinTransports>false</useBuiltinTransports>
<builtin><metatrafficUnicastLocatorList>{_LOCALHOST}</metatrafficUnicastLocatorList>
<initialPeersList>{_LOCALHOST}</initialPeersList></builtin></rtps></participant></profiles>"""


def connect(domain):
    assert domain != 0
    import booster_robotics_sdk_python as sdk

    with tempfile.NamedTemporaryFile("w", suffix=".xml") as file:
        file.write(PROFILE)
        file.flush()
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = file.name
        sdk.ChannelFactory.Instance().Init(domain, "")
    return sdk


def until(condition):
    deadline_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


def try_out(domain):
    """Nod by position and press an ankle by torque, in custom mode, and then damp."""
    sdk, heard = connect(domain), {}

    def hear_state(state):
        imu, motors = state.imu_state, state.motor_state_serial
        joints = {
            "q": [x.q for x in motors],
            "temperature": [x.temperature for x in state.motor_state_parallel],
        }
        heard["state"] = {"rpy": list(imu.rpy), "acc": list(imu.acc), **joints}

    channels = [
        sdk.B1LowStateSubscriber(hear_state),
        sdk.B1BatteryStateSubscriber(lambda x: heard.update(soc=x.soc)),
        sdk.B1RemoteControllerStateSubscriber(lambda x: heard.update(sticks=[x.lx, x.ly, x.rx])),
        publisher := sdk.B1LowCmdPublisher(),
    ]
    for channel in channels:
        channel.InitChannel()
    client = sdk.B1LocoClient()
    client.Init()
    assert client.WaitForService(60_000)
    until(lambda: len(heard) == 3)
    modes, motors = [int(client.GetMode().mode)], [sdk.MotorCmd() for _ in heard["state"]["q"]]
    for motor, q in zip(motors, heard["state"]["q"]):
        motor.q, motor.kp, motor.kd = q, 60.0, 2.0
    motors[1].q = 0.5
    motors[21].kp, motors[21].tau = 0.0, -2.0
    command = sdk.LowCmd()
    command.cmd_type, command.motor_cmd = sdk.LowCmdType.SERIAL, motors
    publisher.Write(command)
    client.ChangeMode(sdk.RobotMode.kCustom)
    modes.append(int(client.GetMode().mode))
    until(lambda: publisher.Write(command) and heard["state"]["q"][21] < -0.86)
    result = dict(heard)
    client.ChangeMode(sdk.RobotMode.kDamping)
    try:
        client.ChangeMode(sdk.RobotMode.kWalking)
    except RuntimeError as error:
        result["refusal"] = str(error)
    print(json.dumps(result | {"modes": [*modes, int(client.GetMode().mode)]}), flush=True)
    os._exit(0)  # the SDK's threads may call back while Python shuts down


if __name__ == "__main__":
    try_out(int(sys.argv[1]))
