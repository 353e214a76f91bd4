<!-- The Unitree G1, revision 1.0, in primitives. Lengths, inertias, limits and names are Unitree's published figures. -->
<mujoco model="g1">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" solver="Newton" cone="pyramidal"
          iterations="10" tolerance="1e-5"/>

  <default>
    <default class="g1">
      <joint damping="0.05" frictionloss="0.2"/>
      <geom density="0"/>
      <!-- Armature is the rotor's inertia as seen through the gears. -->
      <default class="g1_hip">
        <joint armature="0.01018"/>
        <position kp="100" kv="2.5" forcerange="-88 88"/>
      </default>
      <default class="g1_hip_roll">
        <joint armature="0.0251"/>
        <position kp="100" kv="2.5" forcerange="-139 139"/>
      </default>
      <default class="g1_knee">
        <joint armature="0.0251"/>
        <position kp="150" kv="4" forcerange="-139 139"/>
      </default>
      <default class="g1_ankle">
        <joint armature="0.00722"/>
        <position kp="40" kv="2" forcerange="-35 35"/>
      </default>
      <default class="g1_waist_yaw">
        <joint armature="0.01018"/>
        <position kp="200" kv="5" forcerange="-88 88"/>
      </default>
      <default class="g1_waist">
        <joint armature="0.00722"/>
        <position kp="200" kv="5" forcerange="-35 35"/>
      </default>
      <default class="g1_arm">
        <joint armature="0.00361"/>
        <position kp="40" kv="2" forcerange="-25 25"/>
      </default>
      <default class="g1_wrist_roll">
        <joint armature="0.00361"/>
        <position kp="20" kv="1" forcerange="-25 25"/>
      </default>
      <default class="g1_wrist">
        <joint armature="0.00425" frictionloss="0.1"/>
        <position kp="20" kv="1" forcerange="-5 5"/>
      </default>
      <!-- Colliders meet the ground and not each other. They are few, since each costs simulation time. -->
      <default class="g1_collider">
        <geom group="3" contype="1" conaffinity="0" condim="3" friction="0.8" rgba="0.9 0.4 0.1 0.5"/>
      </default>
      <!-- These collide only in the pairs listed under contact. -->
      <default class="g1_paired">
        <geom group="3" contype="0" conaffinity="0" friction="0.8" rgba="0.1 0.6 0.9 0.5"/>
      </default>
      <default class="g1_visual">
        <geom group="2" contype="0" conaffinity="0"/>
        <default class="g1_silver"><geom rgba="0.76 0.78 0.82 1"/></default>
        <default class="g1_graphite"><geom rgba="0.31 0.32 0.36 1"/></default>
        <default class="g1_black"><geom rgba="0.08 0.085 0.1 1"/></default>
        <default class="g1_light"><geom rgba="0.35 0.8 1 1"/></default>
      </default>
    </default>
  </default>

  <worldbody>
    <body name="pelvis" pos="0 0 0.793" childclass="g1">
      <freejoint name="root"/>
      <inertial mass="3.813" pos="0 0 -0.07605"
                fullinertia="0.010549 0.0093089 0.0079184 0 2.1e-06 0"/>
      <geom name="pelvis" class="g1_collider" size="0.07" pos="0 0 -0.08"/>
      <geom class="g1_silver" type="ellipsoid" size="0.06 0.068 0.066" pos="0.002 0 -0.087"/>
      <geom class="g1_graphite" type="cylinder" size="0.047" fromto="0 0 -0.06 0 0 0"/>
      <geom class="g1_graphite" type="cylinder" size="0.042" fromto="0 -0.065 -0.1027 0 0.065 -0.1027"/>
      <body name="left_hip_pitch_link" pos="0 0.064452 -0.1027">
        <joint name="left_hip_pitch_joint" class="g1_hip" axis="0 1 0" range="-2.5307 2.8798"/>
        <inertial mass="1.35" pos="0.002741 0.047791 -0.02606"
                  fullinertia="0.001811 0.0014193 0.0012812 3.68e-05 -3.44e-05 0.000171"/>
        <geom class="g1_graphite" type="cylinder" size="0.04" fromto="0 0 0 0 0.03 0"/>
        <geom class="g1_graphite" type="ellipsoid" size="0.042 0.05 0.056" pos="0 0.048 -0.02"/>
        <body name="left_hip_roll_link" pos="0 0.052 -0.030465" quat="0.996179 0 -0.0873386 0">
          <joint name="left_hip_roll_joint" class="g1_hip_roll" axis="1 0 0" range="-0.5236 2.9671"/>
          <inertial mass="1.52" pos="0.029812 -0.001045 -0.087934"
                    fullinertia="0.0023773 0.0024123 0.0016595 -3.8e-06 -0.0003908 1.84e-05"/>
          <geom class="g1_silver" type="cylinder" size="0.044" fromto="-0.02 0 0 0.055 0 0"/>
          <geom class="g1_silver" type="ellipsoid" size="0.018 0.044 0.044" pos="0.055 0 0"/>
          <geom class="g1_silver" type="capsule" size="0.046" fromto="0.03 0 -0.03 0.025 0 -0.09"/>
          <geom class="g1_graphite" type="cylinder" size="0.047" fromto="0.025 0 -0.112 0.025 0 -0.126"/>
          <body name="left_hip_yaw_link" pos="0.025001 0 -0.12412">
            <joint name="left_hip_yaw_joint" class="g1_hip" axis="0 0 1" range="-2.7576 2.7576"/>
            <inertial mass="1.702" pos="-0.057709 -0.010981 -0.15078"
                      fullinertia="0.0057774 0.0076124 0.003149 -0.0005411 -0.0023948 -0.0007072"/>
            <geom name="left_thigh" class="g1_paired" type="capsule" size="0.05" fromto="-0.005 0 -0.01 -0.062 0 -0.15"/>
            <geom class="g1_silver" type="capsule" size="0.046" fromto="0 0 0 -0.07 0 -0.165"/>
            <geom class="g1_silver" type="ellipsoid" size="0.056 0.047 0.11" pos="-0.024 0 -0.075" euler="0 0.38 0"/>
            <geom class="g1_graphite" type="cylinder" size="0.036" fromto="-0.078273 -0.049 -0.17734 -0.078273 0.049 -0.17734"/>
            <body name="left_knee_link" pos="-0.078273 0.0021489 -0.17734" quat="0.996179 0 0.0873386 0">
              <joint name="left_knee_joint" class="g1_knee" axis="0 1 0" range="-0.087267 2.8798"/>
              <inertial mass="1.932" pos="0.005457 0.003964 -0.12074"
                        fullinertia="0.011329 0.011277 0.0015168 4.82e-05 -4.49e-05 -0.0007146"/>
              <geom name="left_knee" class="g1_collider" size="0.05" pos="0.005 0 -0.005"/>
              <geom name="left_shin" class="g1_paired" type="capsule" size="0.037" fromto="0.01 0 -0.04 0.005 0 -0.25"/>
              <geom class="g1_silver" type="ellipsoid" size="0.05 0.037 0.135" pos="0.008 0 -0.105"/>
              <geom class="g1_silver" type="capsule" size="0.025" fromto="0.022 0 -0.05 0.003 0 -0.275"/>
              <geom class="g1_graphite" type="capsule" size="0.008" fromto="-0.03 0 -0.14 -0.03 0 -0.3"/>
              <geom class="g1_graphite" type="cylinder" size="0.018" fromto="0 -0.027 -0.3 0 0.027 -0.3"/>
              <body name="left_ankle_pitch_link" pos="0 -9.4445e-05 -0.30001">
                <joint name="left_ankle_pitch_joint" class="g1_ankle" axis="0 1 0" range="-0.87267 0.5236"/>
                <inertial mass="0.074" pos="-0.007269 0 0.011137"
                          fullinertia="8.4e-06 1.89e-05 1.26e-05 0 -2.9e-06 0"/>
                <body name="left_ankle_roll_link" pos="0 0 -0.017558">
                  <joint name="left_ankle_roll_joint" class="g1_ankle" axis="1 0 0" range="-0.2618 0.2618"/>
                  <inertial mass="0.608" pos="0.026505 0 -0.016425"
                            fullinertia="0.0002231 0.0016161 0.0016667 2e-07 8.91e-05 -1e-07"/>
                  <geom name="left_shoe" class="g1_paired" type="capsule" size="0.035" fromto="-0.03 0 0 0.105 0 0"/>
                  <geom class="g1_silver" type="box" size="0.069 0.036 0.005" pos="0.038 0 -0.03"/>
                  <geom class="g1_silver" type="cylinder" size="0.036" fromto="0.106 0 -0.035 0.106 0 -0.025"/>
                  <geom class="g1_silver" type="cylinder" size="0.036" fromto="-0.03 0 -0.035 -0.03 0 -0.025"/>
                  <geom class="g1_graphite" type="ellipsoid" size="0.09 0.035 0.013" pos="0.05 0 -0.022"/>
                  <geom class="g1_graphite" type="ellipsoid" size="0.066 0.034 0.027" pos="0.002 0 -0.008" euler="0 0.12 0"/>
                  <body name="left_foot" pos="0.035 0 -0.03">
                    <inertial mass="0" pos="0 0 0" diaginertia="0 0 0"/>
                    <geom name="left_heel_outer" class="g1_collider" size="0.005" pos="-0.085 0.025 0"/>
                    <geom name="left_heel_inner" class="g1_collider" size="0.005" pos="-0.085 -0.025 0"/>
                    <geom name="left_toe_outer" class="g1_collider" size="0.005" pos="0.085 0.03 0"/>
                    <geom name="left_toe_inner" class="g1_collider" size="0.005" pos="0.085 -0.03 0"/>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="right_hip_pitch_link" pos="0 -0.064452 -0.1027">
        <joint name="right_hip_pitch_joint" class="g1_hip" axis="0 1 0" range="-2.5307 2.8798"/>
        <inertial mass="1.35" pos="0.002741 -0.047791 -0.02606"
                  fullinertia="0.001811 0.0014193 0.0012812 -3.68e-05 -3.44e-05 -0.000171"/>
        <geom class="g1_graphite" type="cylinder" size="0.04" fromto="0 0 0 0 -0.03 0"/>
        <geom class="g1_graphite" type="ellipsoid" size="0.042 0.05 0.056" pos="0 -0.048 -0.02"/>
        <body name="right_hip_roll_link" pos="0 -0.052 -0.030465" quat="0.996179 0 -0.0873386 0">
          <joint name="right_hip_roll_joint" class="g1_hip_roll" axis="1 0 0" range="-2.9671 0.5236"/>
          <inertial mass="1.52" pos="0.029812 0.001045 -0.087934"
                    fullinertia="0.0023773 0.0024123 0.0016595 3.8e-06 -0.0003908 -1.84e-05"/>
          <geom class="g1_silver" type="cylinder" size="0.044" fromto="-0.02 0 0 0.055 0 0"/>
          <geom class="g1_silver" type="ellipsoid" size="0.018 0.044 0.044" pos="0.055 0 0"/>
          <geom class="g1_silver" type="capsule" size="0.046" fromto="0.03 0 -0.03 0.025 0 -0.09"/>
          <geom class="g1_graphite" type="cylinder" size="0.047" fromto="0.025 0 -0.112 0.025 0 -0.126"/>
          <body name="right_hip_yaw_link" pos="0.025001 0 -0.12412">
            <joint name="right_hip_yaw_joint" class="g1_hip" axis="0 0 1" range="-2.7576 2.7576"/>
            <inertial mass="1.702" pos="-0.057709 0.010981 -0.15078"
                      fullinertia="0.0057774 0.0076124 0.003149 0.0005411 -0.0023948 0.0007072"/>
            <geom name="right_thigh" class="g1_paired" type="capsule" size="0.05" fromto="-0.005 0 -0.01 -0.062 0 -0.15"/>
            <geom class="g1_silver" type="capsule" size="0.046" fromto="0 0 0 -0.07 0 -0.165"/>
            <geom class="g1_silver" type="ellipsoid" size="0.056 0.047 0.11" pos="-0.024 0 -0.075" euler="0 0.38 0"/>
            <geom class="g1_graphite" type="cylinder" size="0.036" fromto="-0.078273 0.049 -0.17734 -0.078273 -0.049 -0.17734"/>
            <body name="right_knee_link" pos="-0.078273 -0.0021489 -0.17734" quat="0.996179 0 0.0873386 0">
              <joint name="right_knee_joint" class="g1_knee" axis="0 1 0" range="-0.087267 2.8798"/>
              <inertial mass="1.932" pos="0.005457 -0.003964 -0.12074"
                        fullinertia="0.011329 0.011277 0.0015168 -4.82e-05 4.49e-05 0.0007146"/>
              <geom name="right_knee" class="g1_collider" size="0.05" pos="0.005 0 -0.005"/>
              <geom name="right_shin" class="g1_paired" type="capsule" size="0.037" fromto="0.01 0 -0.04 0.005 0 -0.25"/>
              <geom class="g1_silver" type="ellipsoid" size="0.05 0.037 0.135" pos="0.008 0 -0.105"/>
              <geom class="g1_silver" type="capsule" size="0.025" fromto="0.022 0 -0.05 0.003 0 -0.275"/>
              <geom class="g1_graphite" type="capsule" size="0.008" fromto="-0.03 0 -0.14 -0.03 0 -0.3"/>
              <geom class="g1_graphite" type="cylinder" size="0.018" fromto="0 0.027 -0.3 0 -0.027 -0.3"/>
              <body name="right_ankle_pitch_link" pos="0 9.4445e-05 -0.30001">
                <joint name="right_ankle_pitch_joint" class="g1_ankle" axis="0 1 0" range="-0.87267 0.5236"/>
                <inertial mass="0.074" pos="-0.007269 0 0.011137"
                          fullinertia="8.4e-06 1.89e-05 1.26e-05 0 -2.9e-06 0"/>
                <body name="right_ankle_roll_link" pos="0 0 -0.017558">
                  <joint name="right_ankle_roll_joint" class="g1_ankle" axis="1 0 0" range="-0.2618 0.2618"/>
                  <inertial mass="0.608" pos="0.026505 0 -0.016425"
                            fullinertia="0.0002231 0.0016161 0.0016667 -2e-07 8.91e-05 1e-07"/>
                  <geom name="right_shoe" class="g1_paired" type="capsule" size="0.035" fromto="-0.03 0 0 0.105 0 0"/>
                  <geom class="g1_silver" type="box" size="0.069 0.036 0.005" pos="0.038 0 -0.03"/>
                  <geom class="g1_silver" type="cylinder" size="0.036" fromto="0.106 0 -0.035 0.106 0 -0.025"/>
                  <geom class="g1_silver" type="cylinder" size="0.036" fromto="-0.03 0 -0.035 -0.03 0 -0.025"/>
                  <geom class="g1_graphite" type="ellipsoid" size="0.09 0.035 0.013" pos="0.05 0 -0.022"/>
                  <geom class="g1_graphite" type="ellipsoid" size="0.066 0.034 0.027" pos="0.002 0 -0.008" euler="0 0.12 0"/>
                  <body name="right_foot" pos="0.035 0 -0.03">
                    <inertial mass="0" pos="0 0 0" diaginertia="0 0 0"/>
                    <geom name="right_heel_outer" class="g1_collider" size="0.005" pos="-0.085 -0.025 0"/>
                    <geom name="right_heel_inner" class="g1_collider" size="0.005" pos="-0.085 0.025 0"/>
                    <geom name="right_toe_outer" class="g1_collider" size="0.005" pos="0.085 -0.03 0"/>
                    <geom name="right_toe_inner" class="g1_collider" size="0.005" pos="0.085 0.03 0"/>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="waist_yaw_link">
        <joint name="waist_yaw_joint" class="g1_waist_yaw" axis="0 0 1" range="-2.618 2.618"/>
        <inertial mass="0.214" pos="0.003494 0.000233 0.018034"
                  fullinertia="0.00010673 0.00010422 0.0001625 2.703e-06 -7.631e-06 -2.01e-07"/>
        <geom class="g1_black" type="cylinder" size="0.042" fromto="0 0 0 0 0 0.046"/>
        <body name="waist_roll_link" pos="-0.0039635 0 0.044">
          <joint name="waist_roll_joint" class="g1_waist" axis="1 0 0" range="-0.52 0.52"/>
          <inertial mass="0.086" pos="0 2.3e-05 0"
                    fullinertia="7.079e-06 6.339e-06 8.245e-06 0 0 0"/>
          <body name="torso_link">
            <joint name="waist_pitch_joint" class="g1_waist" axis="0 1 0" range="-0.52 0.52"/>
            <inertial mass="7.818" pos="0.00203158 0.00033968 0.184568"
                      fullinertia="0.121698 0.109825 0.027522 3.11e-05 -0.0037423 -1.55e-05"/>
            <frame name="chest" pos="0 0 0.01">
              <geom name="torso" class="g1_collider" size="0.095" pos="0.008 0 0.19"/>
              <geom name="head" class="g1_collider" size="0.075" pos="0.008 0 0.4"/>
              <geom class="g1_graphite" type="ellipsoid" size="0.058 0.067 0.05" pos="0.004 0 0.005"/>
              <!-- Chest: wide at the shoulders, narrow at the waist. -->
              <geom class="g1_silver" type="capsule" size="0.066" fromto="0.008 0.012 0.07 0.008 0.042 0.232"/>
              <geom class="g1_silver" type="capsule" size="0.066" fromto="0.008 -0.012 0.07 0.008 -0.042 0.232"/>
              <geom class="g1_silver" type="capsule" size="0.066" fromto="0.008 -0.042 0.232 0.008 0.042 0.232"/>
              <geom class="g1_silver" type="box" size="0.066 0.014 0.081" pos="0.008 0 0.151"/>
              <geom class="g1_silver" type="box" size="0.0655 0.028 0.04" pos="0.008 0 0.192"/>
              <geom class="g1_graphite" type="box" size="0.002 0.026 0.005" pos="0.073 0 0.222"/>
              <geom class="g1_graphite" type="box" size="0.012 0.036 0.065" pos="-0.053 0 0.165"/>
              <!-- Neck, helmet and a visor with a lit rim. -->
              <geom class="g1_black" type="cylinder" size="0.03" fromto="0.004 0 0.29 0.004 0 0.34"/>
              <geom class="g1_graphite" type="ellipsoid" size="0.07 0.072 0.083" pos="0.004 0 0.393"/>
              <geom class="g1_light" type="ellipsoid" size="0.01 0.056 0.066" pos="0.052 0 0.391"/>
              <geom class="g1_black" type="ellipsoid" size="0.027 0.051 0.061" pos="0.055 0 0.391"/>
            </frame>
            <body name="left_shoulder_pitch_link" pos="0.0039563 0.10022 0.24778" quat="0.990264 0.139201 1.38722e-05 -9.86868e-05">
              <joint name="left_shoulder_pitch_joint" class="g1_arm" axis="0 1 0" range="-3.0892 2.6704"/>
              <inertial mass="0.718" pos="0 0.035892 -0.011628"
                        fullinertia="0.0004291 0.000453 0.000423 -9.2e-06 6.4e-06 2.26e-05"/>
              <geom class="g1_graphite" type="cylinder" size="0.038" fromto="0 0 0 0 0.02 0"/>
              <geom class="g1_silver" size="0.041" pos="0 0.036 -0.006"/>
              <body name="left_shoulder_roll_link" pos="0 0.038 -0.013831" quat="0.990268 -0.139172 0 0">
                <joint name="left_shoulder_roll_joint" class="g1_arm" axis="1 0 0" range="-1.5882 2.2515"/>
                <inertial mass="0.643" pos="-0.000227 0.00727 -0.063243"
                          fullinertia="0.0006177 0.0006912 0.0003894 -1e-06 8.7e-06 -5.3e-06"/>
                <geom class="g1_silver" type="capsule" size="0.036" fromto="0 0.004 -0.01 0 0.006 -0.07"/>
                <geom class="g1_graphite" type="cylinder" size="0.033" fromto="0 0.006 -0.09 0 0.006 -0.108"/>
                <body name="left_shoulder_yaw_link" pos="0 0.00624 -0.1032">
                  <joint name="left_shoulder_yaw_joint" class="g1_arm" axis="0 0 1" range="-2.618 2.618"/>
                  <inertial mass="0.734" pos="0.010773 -0.002949 -0.072009"
                            fullinertia="0.0009988 0.0010605 0.0004354 7.9e-06 0.0001412 -2.86e-05"/>
                  <geom class="g1_silver" type="capsule" size="0.032" fromto="0 0 -0.02 0.0158 0 -0.075"/>
                  <geom class="g1_graphite" type="cylinder" size="0.027" fromto="0.0158 -0.036 -0.0805 0.0158 0.036 -0.0805"/>
                  <body name="left_elbow_link" pos="0.015783 0 -0.080518">
                    <joint name="left_elbow_joint" class="g1_arm" axis="0 1 0" range="-1.0472 2.0944"/>
                    <inertial mass="0.6" pos="0.064956 0.004454 -0.010062"
                              fullinertia="0.0002891 0.0004152 0.0004197 6.53e-05 1.72e-05 -5.6e-06"/>
                    <geom class="g1_silver" type="capsule" size="0.031" fromto="0.015 0.002 -0.006 0.085 0.002 -0.01"/>
                    <body name="left_wrist_roll_link" pos="0.1 0.00188791 -0.01">
                      <joint name="left_wrist_roll_joint" class="g1_wrist_roll" axis="1 0 0" range="-1.97222 1.97222"/>
                      <inertial mass="0.085445" pos="0.0171394 0.000537591 4.8864e-07"
                                fullinertia="4.82154e-05 3.7229e-05 5.48211e-05 -4.2451e-06 5.1e-09 -1.2e-09"/>
                      <geom class="g1_graphite" type="cylinder" size="0.029" fromto="0 0 0 0.022 0 0"/>
                      <body name="left_wrist_pitch_link" pos="0.038 0 0">
                        <joint name="left_wrist_pitch_joint" class="g1_wrist" axis="0 1 0" range="-1.61443 1.61443"/>
                        <inertial mass="0.48405" pos="0.0229999 -0.00111685 -0.00111658"
                                  fullinertia="0.000165797 0.000429541 0.000429537 -1.2312e-05 1.2317e-05 8.14e-07"/>
                        <geom class="g1_silver" type="capsule" size="0.028" fromto="0 0 0 0.046 0 0"/>
                        <body name="left_wrist_yaw_link" pos="0.046 0 0">
                          <joint name="left_wrist_yaw_joint" class="g1_wrist" axis="0 0 1" range="-1.61443 1.61443"/>
                          <inertial mass="0.254576" pos="0.0708244 0.000191745 0.00161742"
                                    fullinertia="0.000150445 0.000643114 0.000560114 3.7603e-05 -2.954e-06 3.775e-06"/>
                          <geom name="left_hand" class="g1_collider" size="0.045" pos="0.11 -0.008 0"/>
                          <geom class="g1_graphite" type="cylinder" size="0.024" fromto="0.01 0 0 0.045 0 0"/>
                          <geom class="g1_graphite" type="ellipsoid" size="0.046 0.018 0.038" pos="0.08 0.002 0"/>
                          <geom class="g1_graphite" type="capsule" size="0.0085" fromto="0.1 0.002 0.026 0.158 -0.022 0.0286"/>
                          <geom class="g1_graphite" type="capsule" size="0.0085" fromto="0.1 0.002 0.009 0.165 -0.022 0.0099"/>
                          <geom class="g1_graphite" type="capsule" size="0.0085" fromto="0.1 0.002 -0.009 0.16 -0.022 -0.0099"/>
                          <geom class="g1_graphite" type="capsule" size="0.0085" fromto="0.1 0.002 -0.026 0.148 -0.022 -0.0286"/>
                          <geom class="g1_graphite" type="capsule" size="0.01" fromto="0.065 -0.004 0.025 0.108 -0.018 0.053"/>
                        </body>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
            <body name="right_shoulder_pitch_link" pos="0.0039563 -0.10021 0.24778" quat="0.990264 -0.139201 1.38722e-05 9.86868e-05">
              <joint name="right_shoulder_pitch_joint" class="g1_arm" axis="0 1 0" range="-3.0892 2.6704"/>
              <inertial mass="0.718" pos="0 -0.035892 -0.011628"
                        fullinertia="0.0004291 0.000453 0.000423 9.2e-06 6.4e-06 -2.26e-05"/>
              <geom class="g1_graphite" type="cylinder" size="0.038" fromto="0 0 0 0 -0.02 0"/>
              <geom class="g1_silver" size="0.041" pos="0 -0.036 -0.006"/>
              <body name="right_shoulder_roll_link" pos="0 -0.038 -0.013831" quat="0.990268 0.139172 0 0">
                <joint name="right_shoulder_roll_joint" class="g1_arm" axis="1 0 0" range="-2.2515 1.5882"/>
                <inertial mass="0.643" pos="-0.000227 -0.00727 -0.063243"
                          fullinertia="0.0006177 0.0006912 0.0003894 1e-06 8.7e-06 5.3e-06"/>
                <geom class="g1_silver" type="capsule" size="0.036" fromto="0 -0.004 -0.01 0 -0.006 -0.07"/>
                <geom class="g1_graphite" type="cylinder" size="0.033" fromto="0 -0.006 -0.09 0 -0.006 -0.108"/>
                <body name="right_shoulder_yaw_link" pos="0 -0.00624 -0.1032">
                  <joint name="right_shoulder_yaw_joint" class="g1_arm" axis="0 0 1" range="-2.618 2.618"/>
                  <inertial mass="0.734" pos="0.010773 0.002949 -0.072009"
                            fullinertia="0.0009988 0.0010605 0.0004354 -7.9e-06 0.0001412 2.86e-05"/>
                  <geom class="g1_silver" type="capsule" size="0.032" fromto="0 0 -0.02 0.0158 0 -0.075"/>
                  <geom class="g1_graphite" type="cylinder" size="0.027" fromto="0.0158 0.036 -0.0805 0.0158 -0.036 -0.0805"/>
                  <body name="right_elbow_link" pos="0.015783 0 -0.080518">
                    <joint name="right_elbow_joint" class="g1_arm" axis="0 1 0" range="-1.0472 2.0944"/>
                    <inertial mass="0.6" pos="0.064956 -0.004454 -0.010062"
                              fullinertia="0.0002891 0.0004152 0.0004197 -6.53e-05 1.72e-05 5.6e-06"/>
                    <geom class="g1_silver" type="capsule" size="0.031" fromto="0.015 -0.002 -0.006 0.085 -0.002 -0.01"/>
                    <body name="right_wrist_roll_link" pos="0.1 -0.00188791 -0.01">
                      <joint name="right_wrist_roll_joint" class="g1_wrist_roll" axis="1 0 0" range="-1.97222 1.97222"/>
                      <inertial mass="0.085445" pos="0.0171394 -0.000537591 4.8864e-07"
                                fullinertia="4.82154e-05 3.7229e-05 5.48211e-05 4.2451e-06 5.1e-09 1.2e-09"/>
                      <geom class="g1_graphite" type="cylinder" size="0.029" fromto="0 0 0 0.022 0 0"/>
                      <body name="right_wrist_pitch_link" pos="0.038 0 0">
                        <joint name="right_wrist_pitch_joint" class="g1_wrist" axis="0 1 0" range="-1.61443 1.61443"/>
                        <inertial mass="0.48405" pos="0.0229999 0.00111685 -0.00111658"
                                  fullinertia="0.000165797 0.000429541 0.000429537 1.2312e-05 1.2317e-05 -8.14e-07"/>
                        <geom class="g1_silver" type="capsule" size="0.028" fromto="0 0 0 0.046 0 0"/>
                        <body name="right_wrist_yaw_link" pos="0.046 0 0">
                          <joint name="right_wrist_yaw_joint" class="g1_wrist" axis="0 0 1" range="-1.61443 1.61443"/>
                          <inertial mass="0.254576" pos="0.0708244 -0.000191745 0.00161742"
                                    fullinertia="0.000150445 0.000643114 0.000560114 -3.7603e-05 -2.954e-06 -3.775e-06"/>
                          <geom name="right_hand" class="g1_collider" size="0.045" pos="0.11 0.008 0"/>
                          <geom class="g1_graphite" type="cylinder" size="0.024" fromto="0.01 0 0 0.045 0 0"/>
                          <geom class="g1_graphite" type="ellipsoid" size="0.046 0.018 0.038" pos="0.08 -0.002 0"/>
                          <geom class="g1_graphite" type="capsule" size="0.0085" fromto="0.1 -0.002 0.026 0.158 0.022 0.0286"/>
                          <geom class="g1_graphite" type="capsule" size="0.0085" fromto="0.1 -0.002 0.009 0.165 0.022 0.0099"/>
                          <geom class="g1_graphite" type="capsule" size="0.0085" fromto="0.1 -0.002 -0.009 0.16 0.022 -0.0099"/>
                          <geom class="g1_graphite" type="capsule" size="0.0085" fromto="0.1 -0.002 -0.026 0.148 0.022 -0.0286"/>
                          <geom class="g1_graphite" type="capsule" size="0.01" fromto="0.065 0.004 0.025 0.108 0.018 0.053"/>
                        </body>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <!-- The limbs that can meet in a walk. Without friction, each pair costs one constraint row. -->
  <contact>
    <pair geom1="left_shoe" geom2="right_shoe" condim="1"/>
    <pair geom1="left_shin" geom2="right_shin" condim="1"/>
    <pair geom1="left_shoe" geom2="right_shin" condim="1"/>
    <pair geom1="right_shoe" geom2="left_shin" condim="1"/>
    <pair geom1="left_thigh" geom2="right_thigh" condim="1"/>
    <pair geom1="left_hand" geom2="left_thigh" condim="1"/>
    <pair geom1="right_hand" geom2="right_thigh" condim="1"/>
  </contact>

  <actuator>
    <position name="left_hip_pitch" class="g1_hip" joint="left_hip_pitch_joint"/>
    <position name="left_hip_roll" class="g1_hip_roll" joint="left_hip_roll_joint"/>
    <position name="left_hip_yaw" class="g1_hip" joint="left_hip_yaw_joint"/>
    <position name="left_knee" class="g1_knee" joint="left_knee_joint"/>
    <position name="left_ankle_pitch" class="g1_ankle" joint="left_ankle_pitch_joint"/>
    <position name="left_ankle_roll" class="g1_ankle" joint="left_ankle_roll_joint"/>
    <position name="right_hip_pitch" class="g1_hip" joint="right_hip_pitch_joint"/>
    <position name="right_hip_roll" class="g1_hip_roll" joint="right_hip_roll_joint"/>
    <position name="right_hip_yaw" class="g1_hip" joint="right_hip_yaw_joint"/>
    <position name="right_knee" class="g1_knee" joint="right_knee_joint"/>
    <position name="right_ankle_pitch" class="g1_ankle" joint="right_ankle_pitch_joint"/>
    <position name="right_ankle_roll" class="g1_ankle" joint="right_ankle_roll_joint"/>
    <position name="waist_yaw" class="g1_waist_yaw" joint="waist_yaw_joint"/>
    <position name="waist_roll" class="g1_waist" joint="waist_roll_joint"/>
    <position name="waist_pitch" class="g1_waist" joint="waist_pitch_joint"/>
    <position name="left_shoulder_pitch" class="g1_arm" joint="left_shoulder_pitch_joint"/>
    <position name="left_shoulder_roll" class="g1_arm" joint="left_shoulder_roll_joint"/>
    <position name="left_shoulder_yaw" class="g1_arm" joint="left_shoulder_yaw_joint"/>
    <position name="left_elbow" class="g1_arm" joint="left_elbow_joint"/>
    <position name="left_wrist_roll" class="g1_wrist_roll" joint="left_wrist_roll_joint"/>
    <position name="left_wrist_pitch" class="g1_wrist" joint="left_wrist_pitch_joint"/>
    <position name="left_wrist_yaw" class="g1_wrist" joint="left_wrist_yaw_joint"/>
    <position name="right_shoulder_pitch" class="g1_arm" joint="right_shoulder_pitch_joint"/>
    <position name="right_shoulder_roll" class="g1_arm" joint="right_shoulder_roll_joint"/>
    <position name="right_shoulder_yaw" class="g1_arm" joint="right_shoulder_yaw_joint"/>
    <position name="right_elbow" class="g1_arm" joint="right_elbow_joint"/>
    <position name="right_wrist_roll" class="g1_wrist_roll" joint="right_wrist_roll_joint"/>
    <position name="right_wrist_pitch" class="g1_wrist" joint="right_wrist_pitch_joint"/>
    <position name="right_wrist_yaw" class="g1_wrist" joint="right_wrist_yaw_joint"/>
  </actuator>

  <keyframe>
    <key name="home"
         qpos="0 0 0.777924 1 0 0 0
               -0.2 0 0 0.42 -0.22 0
               -0.2 0 0 0.42 -0.22 0
               0 0 0
               0.2 0.25 0 0.9 0 0 0
               0.2 -0.25 0 0.9 0 0 0"
         ctrl="-0.2 0 0 0.42 -0.22 0
               -0.2 0 0 0.42 -0.22 0
               0 0 0
               0.2 0.25 0 0.9 0 0 0
               0.2 -0.25 0 0.9 0 0 0"/>
  </keyframe>
</mujoco>
