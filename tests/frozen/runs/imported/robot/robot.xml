<mujoco model="bot">
  <!-- The gains in robot.toml replace those here. Colliders meet only the ground. -->
  <compiler angle="radian" />
  <option timestep="0.005" integrator="implicitfast" iterations="10" tolerance="1e-5" />
  <default>
    <default class="visual">
      <geom group="2" contype="0" conaffinity="0" density="0" />
    </default>
    <default class="collider">
      <geom contype="1" conaffinity="0" friction="0.8" density="0" group="3" />
    </default>
  </default>
  <asset />
  <worldbody>
    <body name="trunk" pos="0 0 0.237171311">
      <freejoint />
      <inertial mass="5" pos="0 0 0" fullinertia="0.03 0.08 0.09 0 0 0" />
      <geom class="collider" type="capsule" size="0.075 0.125" quat="0.707106781 0 -0.707106781 0" />
      <geom class="visual" type="box" size="0.2 0.1 0.05" rgba="0.7 0.7 0.72 1" />
      <body name="upper0" pos="0.2 0.1 0">
        <inertial mass="0.3" pos="0 0 -0.07" fullinertia="0.001 0.001 0.0001 0 0 0" />
        <joint name="hip0" type="hinge" axis="0 1 0" range="-2.5 2.5" armature="0.006" damping="0.06" frictionloss="0.12" />
        <body name="lower0" pos="0 0 -0.15">
          <inertial mass="0.3" pos="0 0 -0.07" fullinertia="0.001 0.001 0.0001 0 0 0" />
          <joint name="knee0" type="hinge" axis="0 1 0" range="-2.5 2.5" armature="0.006" damping="0.06" frictionloss="0.12" />
          <geom class="visual" type="sphere" size="0.02" pos="0 0 -0.15" rgba="0.7 0.7 0.72 1" />
          <body name="lower0_sole" pos="0 0 -0.15">
            <geom class="collider" type="sphere" size="0.02" />
            <geom class="visual" type="sphere" size="0.02" rgba="0.7 0.7 0.72 1" />
          </body>
        </body>
      </body>
      <body name="upper1" pos="0.2 -0.1 0">
        <inertial mass="0.3" pos="0 0 -0.07" fullinertia="0.001 0.001 0.0001 0 0 0" />
        <joint name="hip1" type="hinge" axis="0 1 0" range="-2.5 2.5" armature="0.006" damping="0.06" frictionloss="0.12" />
        <body name="lower1" pos="0 0 -0.15">
          <inertial mass="0.3" pos="0 0 -0.07" fullinertia="0.001 0.001 0.0001 0 0 0" />
          <joint name="knee1" type="hinge" axis="0 1 0" range="-2.5 2.5" armature="0.006" damping="0.06" frictionloss="0.12" />
          <geom class="visual" type="sphere" size="0.02" pos="0 0 -0.15" rgba="0.7 0.7 0.72 1" />
          <body name="lower1_sole" pos="0 0 -0.15">
            <geom class="collider" type="sphere" size="0.02" />
            <geom class="visual" type="sphere" size="0.02" rgba="0.7 0.7 0.72 1" />
          </body>
        </body>
      </body>
      <body name="upper2" pos="-0.2 0.1 0">
        <inertial mass="0.3" pos="0 0 -0.07" fullinertia="0.001 0.001 0.0001 0 0 0" />
        <joint name="hip2" type="hinge" axis="0 1 0" range="-2.5 2.5" armature="0.006" damping="0.06" frictionloss="0.12" />
        <body name="lower2" pos="0 0 -0.15">
          <inertial mass="0.3" pos="0 0 -0.07" fullinertia="0.001 0.001 0.0001 0 0 0" />
          <joint name="knee2" type="hinge" axis="0 1 0" range="-2.5 2.5" armature="0.006" damping="0.06" frictionloss="0.12" />
          <geom class="visual" type="sphere" size="0.02" pos="0 0 -0.15" rgba="0.7 0.7 0.72 1" />
          <body name="lower2_sole" pos="0 0 -0.15">
            <geom class="collider" type="sphere" size="0.02" />
            <geom class="visual" type="sphere" size="0.02" rgba="0.7 0.7 0.72 1" />
          </body>
        </body>
      </body>
      <body name="upper3" pos="-0.2 -0.1 0">
        <inertial mass="0.3" pos="0 0 -0.07" fullinertia="0.001 0.001 0.0001 0 0 0" />
        <joint name="hip3" type="hinge" axis="0 1 0" range="-2.5 2.5" armature="0.006" damping="0.06" frictionloss="0.12" />
        <body name="lower3" pos="0 0 -0.15">
          <inertial mass="0.3" pos="0 0 -0.07" fullinertia="0.001 0.001 0.0001 0 0 0" />
          <joint name="knee3" type="hinge" axis="0 1 0" range="-2.5 2.5" armature="0.006" damping="0.06" frictionloss="0.12" />
          <geom class="visual" type="sphere" size="0.02" pos="0 0 -0.15" rgba="0.7 0.7 0.72 1" />
          <body name="lower3_sole" pos="0 0 -0.15">
            <geom class="collider" type="sphere" size="0.02" />
            <geom class="visual" type="sphere" size="0.02" rgba="0.7 0.7 0.72 1" />
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <equality />
  <actuator>
    <position name="hip0" joint="hip0" forcerange="-20 20" kp="12.9" kv="0.201" />
    <position name="knee0" joint="knee0" forcerange="-20 20" kp="12.9" kv="0.201" />
    <position name="hip1" joint="hip1" forcerange="-20 20" kp="12.9" kv="0.201" />
    <position name="knee1" joint="knee1" forcerange="-20 20" kp="12.9" kv="0.201" />
    <position name="hip2" joint="hip2" forcerange="-20 20" kp="12.9" kv="0.201" />
    <position name="knee2" joint="knee2" forcerange="-20 20" kp="12.9" kv="0.201" />
    <position name="hip3" joint="hip3" forcerange="-20 20" kp="12.9" kv="0.201" />
    <position name="knee3" joint="knee3" forcerange="-20 20" kp="12.9" kv="0.201" />
  </actuator>
</mujoco>
