<!-- The SO-101 follower arm in primitives. Lengths, inertias, limits and names are TheRobotStudio's published
     figures, with each joint's zero in the middle of its range. -->
<mujoco model="so101">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" solver="Newton" cone="pyramidal"
          iterations="10" tolerance="1e-5"/>

  <default>
    <default class="so101">
      <!-- The 7.4 V STS3215 at 6 V. Its back-EMF is the actuator's kv, so that the torque limit covers it. -->
      <joint axis="0 0 1" armature="0.028" damping="0.06" frictionloss="0.052"/>
      <position kp="20" kv="0.6" forcerange="-1.6 1.6"/>
      <geom type="box" density="0"/>
      <!-- Colliders meet the table and loose objects, and not each other. -->
      <default class="so101_collider">
        <geom group="3" contype="1" conaffinity="0" friction="0.8" rgba="0.9 0.4 0.1 0.5"
              solref="0.01 1" solimp="0.98 0.995 0.001"/>
      </default>
      <!-- Few, since a camera's cost grows with them. -->
      <default class="so101_visual">
        <geom group="2" contype="0" conaffinity="0"/>
        <default class="so101_print"><geom rgba="0.93 0.92 0.88 1"/></default>
        <default class="so101_servo"><geom rgba="0.1 0.1 0.11 1"/></default>
      </default>
    </default>
  </default>

  <worldbody>
    <body name="base" childclass="so101">
      <inertial mass="0.147" pos="0.0137179 -5.19711e-05 0.0334843"
                fullinertia="0.000114686 0.000136117 0.000130364 -4.59787e-07 4.97151e-06 9.75275e-08"/>
      <geom class="so101_print" pos="0.021 0 0.008" size="0.0435 0.0555 0.008"/>
      <geom class="so101_print" pos="-0.003 0 0.04" size="0.025 0.024 0.027"/>
      <geom class="so101_servo" pos="0.0263 0 0.0441" size="0.0227 0.0124 0.0198"/>
      <body name="shoulder" pos="0.0388353 0 0.0624" quat="0 0 -1 0">
        <joint name="shoulder_pan" range="-1.919862 1.919862"/>
        <inertial mass="0.100006" pos="-0.0307604 -1.66727e-05 -0.0252713"
                  fullinertia="8.3759e-05 8.10403e-05 2.39783e-05 7.55525e-08 -1.16342e-06 1.54663e-07"/>
        <geom class="so101_print" pos="-0.0177 0 0.004" size="0.029 0.023 0.04"/>
        <geom class="so101_servo" pos="-0.0304 0 -0.0417" size="0.0124 0.0198 0.0227"/>
        <body name="upper_arm" pos="-0.0303992 -0.0182778 -0.0542" quat="0.5 -0.5 -0.5 -0.5">
          <joint name="shoulder_lift" range="-1.745329 1.745329"/>
          <inertial mass="0.103" pos="-0.0898471 -0.00838224 0.0184089"
                    fullinertia="4.08002e-05 0.000147318 0.000142487 -1.97819e-05 -4.03016e-08 8.97326e-09"/>
          <geom class="so101_print" pos="-0.059 0 0.0202" size="0.07 0.012 0.029"/>
          <geom class="so101_servo" pos="-0.1126 -0.0165 0.0183" size="0.0124 0.0227 0.0198"/>
          <body name="lower_arm" pos="-0.11257 -0.028 0" quat="0.707107 0 0 0.707107">
            <joint name="elbow_flex" range="-1.69 1.69"/>
            <inertial mass="0.104" pos="-0.0980701 0.00324376 0.0182831"
                      fullinertia="2.87438e-05 0.000159844 0.00014529 7.41152e-06 1.26409e-06 -4.90188e-08"/>
            <geom class="so101_print" pos="-0.0534 0 0.0202" size="0.065 0.012 0.027"/>
            <geom class="so101_servo" pos="-0.1224 0.0052 0.0183" size="0.0227 0.0124 0.0198"/>
            <body name="wrist" pos="-0.1349 0.0052 0" quat="0.707107 0 0 -0.707107">
              <joint name="wrist_flex" range="-1.658063 1.658063"/>
              <inertial mass="0.079" pos="-0.000103312 -0.0386143 0.0281156"
                        fullinertia="3.68263e-05 2.5391e-05 2.1e-05 1.7893e-08 -5.28128e-08 3.6412e-06"/>
              <geom class="so101_print" pos="-0.002 -0.027 0.0221" size="0.016 0.034 0.028"/>
              <geom class="so101_collider" type="capsule" fromto="0 0 0.018 0 -0.045 0.018" size="0.022"/>
              <body name="gripper" pos="0 -0.0611 0.0181" quat="0.0172091 -0.0172091 0.706897 0.706897">
                <joint name="wrist_roll" range="-2.743847 2.841206"/>
                <inertial mass="0.087" pos="0.000213627 0.000245138 -0.025187"
                          fullinertia="2.75087e-05 4.33657e-05 3.45059e-05 -3.35241e-07 -5.7352e-06 -5.17847e-08"/>
                <!-- The middle of a 25 mm cube that is held against the fixed finger. -->
                <site name="grasp" pos="0.0046 0 -0.095" group="4"/>
                <geom class="so101_servo" pos="0 0 -0.02" size="0.03 0.02 0.017"/>
                <geom class="so101_print" pos="-0.0195 0 -0.052" size="0.008 0.012 0.022"/>
                <geom class="so101_print" pos="-0.0119 0 -0.087" size="0.004 0.007 0.0174"/>
                <geom class="so101_collider" pos="-0.0026 0 -0.02" size="0.032 0.022 0.018"/>
                <geom class="so101_collider" name="fixed_finger" pos="-0.0119 0 -0.072" size="0.004 0.007 0.0324"/>
                <body name="moving_jaw_so101_v1" pos="0.0202 0.0188 -0.0234" quat="0.707107 0.707107 0 0">
                  <joint name="gripper" range="-0.174533 1.745329"/>
                  <inertial mass="0.012" pos="-0.00157495 -0.0300244 0.0192755"
                            fullinertia="6.61427e-06 1.89032e-06 5.28738e-06 -3.19807e-07 -5.90717e-09 -1.09945e-07"/>
                  <geom class="so101_print" pos="0 -0.021 0.0189" size="0.008 0.029 0.014"/>
                  <geom class="so101_print" pos="-0.0083 -0.065 0.0189" size="0.004 0.017 0.007"/>
                  <geom class="so101_collider" name="moving_finger" pos="-0.0083 -0.052 0.0189"
                        size="0.004 0.03 0.007"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position class="so101" name="shoulder_pan" joint="shoulder_pan"/>
    <position class="so101" name="shoulder_lift" joint="shoulder_lift"/>
    <position class="so101" name="elbow_flex" joint="elbow_flex"/>
    <position class="so101" name="wrist_flex" joint="wrist_flex"/>
    <position class="so101" name="wrist_roll" joint="wrist_roll"/>
    <!-- LeRobot halves the gripper's torque, so that it does not burn out while it squeezes. -->
    <position class="so101" name="gripper" joint="gripper" forcerange="-0.8 0.8"/>
  </actuator>
</mujoco>
