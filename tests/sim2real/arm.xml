<!-- A level arm. Its actuators are declared backwards and have distinct gains. The wrist has no limits. -->
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 0 1" armature="0.01"/>
    <geom type="capsule" fromto="0 0 0 0.1 0 0" size="0.02" mass="0.2" contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body name="base">
      <geom/>
      <body name="upper" pos="0.1 0 0">
        <joint name="shoulder" range="-1.5 1.5"/>
        <geom/>
        <body name="lower" pos="0.1 0 0">
          <joint name="elbow" range="-1.2 1"/>
          <geom/>
          <body name="hand" pos="0.1 0 0">
            <joint name="wrist"/>
            <geom/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="wrist" kp="10" kv="0.5" forcerange="-4 4"/>
    <position joint="elbow" kp="20" kv="1" forcerange="-5 5"/>
    <position joint="shoulder" kp="30" kv="1.5" forcerange="-6 6"/>
  </actuator>
</mujoco>
