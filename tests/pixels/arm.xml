<!-- A level arm of two joints. -->
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 0 1" armature="0.01" range="-1.5 1.5"/>
    <geom type="capsule" fromto="0 0 0 0.1 0 0" size="0.02" mass="0.2" contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body name="base">
      <geom/>
      <body name="upper" pos="0.1 0 0">
        <joint name="shoulder"/>
        <geom/>
        <body name="lower" pos="0.1 0 0">
          <joint name="elbow"/>
          <geom/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="shoulder" kp="30" kv="1.5" forcerange="-6 6"/>
    <position joint="elbow" kp="20" kv="1" forcerange="-5 5"/>
  </actuator>
</mujoco>
