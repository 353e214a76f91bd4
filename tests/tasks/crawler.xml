<!-- Two legs and a tail. Joints, actuators and the robot's list are each in a different order. -->
<mujoco model="crawler">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" tolerance="1e-10"/>
  <default>
    <joint axis="0 1 0" range="-1 1" armature="0.01" damping="0.1" frictionloss="0.05"/>
    <geom size="0.04" contype="1" conaffinity="0" friction="0.6"/>
    <position kv="0.3" forcerange="-8 8"/>
  </default>
  <worldbody>
    <body name="trunk" pos="0 0 0.2">
      <freejoint/>
      <inertial mass="2" pos="0.01 0 0" diaginertia="0.01 0.012 0.015"/>
      <geom name="belly"/>
      <body name="left_leg" pos="0.15 0.15 0">
        <joint name="left_hip"/>
        <body name="left_foot" pos="0 0 -0.15"><geom name="left_sole"/></body>
      </body>
      <body name="right_leg" pos="0.15 -0.15 0">
        <joint name="right_hip"/>
        <body name="right_foot" pos="0 0 -0.15"><geom name="right_sole"/></body>
      </body>
      <body name="tail" pos="-0.15 0 0">
        <joint name="wag" axis="1 0 0"/>
        <geom name="tip" pos="0 0 -0.15"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="right_hip" kp="10"/>
    <position joint="wag" kp="6"/>
    <position joint="left_hip" kp="10"/>
  </actuator>
</mujoco>
