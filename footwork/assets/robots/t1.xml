<!-- The Booster T1 in primitives. Lengths, inertias, limits, gains and names are Booster's published figures.
     Where its model and its controller give two torque limits, this has the lower. -->
<mujoco model="t1">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" solver="Newton" cone="pyramidal"
          iterations="10" tolerance="1e-5"/>

  <default>
    <default class="t1">
      <!-- Rotor inertia and friction are guesses, which domain randomization varies widely. -->
      <joint armature="0.015" damping="0.05" frictionloss="0.2"/>
      <geom density="0"/>
      <default class="t1_head"><position kp="20" kv="0.2" forcerange="-7 7"/></default>
      <default class="t1_arm"><position kp="20" kv="0.5" forcerange="-10 10"/></default>
      <default class="t1_hip"><position kp="200" kv="5" forcerange="-30 30"/></default>
      <default class="t1_hip_pitch"><position kp="200" kv="5" forcerange="-45 45"/></default>
      <default class="t1_knee"><position kp="200" kv="5" forcerange="-60 60"/></default>
      <default class="t1_ankle_pitch"><position kp="50" kv="3" forcerange="-20 20"/></default>
      <default class="t1_ankle_roll"><position kp="50" kv="3" forcerange="-15 15"/></default>
      <!-- Colliders meet the ground and not each other. They are few, since each costs simulation time. -->
      <default class="t1_collider">
        <geom group="3" contype="1" conaffinity="0" condim="3" friction="0.8" rgba="0.9 0.4 0.1 0.5"/>
      </default>
      <!-- These collide only in the pairs listed under contact. -->
      <default class="t1_paired">
        <geom group="3" contype="0" conaffinity="0" friction="0.8" rgba="0.1 0.6 0.9 0.5"/>
      </default>
      <default class="t1_visual">
        <geom group="2" contype="0" conaffinity="0"/>
        <default class="t1_white"><geom rgba="0.88 0.89 0.9 1"/></default>
        <default class="t1_graphite"><geom rgba="0.2 0.21 0.24 1"/></default>
        <default class="t1_orange"><geom rgba="0.95 0.45 0.1 1"/></default>
      </default>
    </default>
  </default>

  <worldbody>
    <body name="Trunk" pos="0 0 0.68" childclass="t1">
      <freejoint name="root"/>
      <inertial mass="11.7" pos="0.0551365 -1.42058e-06 0.105062"
                fullinertia="0.0915287 0.0767787 0.0556171 -4.2537e-07 0.00064636 5.8234e-07"/>
      <geom name="trunk" class="t1_collider" type="capsule" size="0.1" fromto="0.055 0 0.03 0.055 0 0.17"/>
      <geom class="t1_white" type="ellipsoid" size="0.09 0.115 0.15" pos="0.058 0 0.13"/>
      <geom class="t1_graphite" type="box" size="0.035 0.075 0.09" pos="-0.015 0 0.13"/>
      <geom class="t1_graphite" type="cylinder" size="0.055" fromto="0.0625 0 -0.07 0.0625 0 0.03"/>
      <geom class="t1_graphite" type="cylinder" size="0.04" fromto="0.0575 -0.106 0.219 0.0575 0.106 0.219"/>
      <body name="H1" pos="0.0625 0 0.243">
        <joint name="AAHead_yaw" class="t1_head" axis="0 0 1" range="-1.57 1.57"/>
        <inertial mass="0.44391" pos="-0.000508 -0.001403 0.057432"
                  fullinertia="0.000224 0.000241 0.00015 3e-06 1e-06 -2e-06"/>
        <geom class="t1_graphite" type="cylinder" size="0.025" fromto="0 0 0 0 0 0.07"/>
        <body name="H2" pos="0 0 0.06185">
          <joint name="Head_pitch" class="t1_head" axis="0 1 0" range="-0.35 1.22"/>
          <inertial mass="0.631019" pos="0.007802 0.001262 0.098631"
                    fullinertia="0.002025 0.00192 0.001739 -2.5e-05 4.6e-05 3.6e-05"/>
          <geom name="head" class="t1_collider" size="0.08" pos="0.01 0 0.11"/>
          <geom class="t1_white" size="0.078" pos="0.005 0 0.11"/>
          <geom class="t1_graphite" type="ellipsoid" size="0.04 0.06 0.04" pos="0.05 0 0.115"/>
        </body>
      </body>
      <body name="AL1" pos="0.0575 0.1063 0.219" euler="0 0.00088113 0">
        <joint name="Left_Shoulder_Pitch" class="t1_arm" axis="0 1 0" range="-3.31 1.22"/>
        <inertial mass="0.53" pos="-0.000677 0.044974 0"
                  fullinertia="0.001293 0.000293 0.001367 -1.7e-05 0 0"/>
        <geom class="t1_graphite" type="cylinder" size="0.035" fromto="0 0 0 0 0.03 0"/>
        <body name="AL2" pos="0 0.047 0">
          <joint name="Left_Shoulder_Roll" class="t1_arm" axis="1 0 0" range="-1.74 1.57"/>
          <inertial mass="0.16" pos="0.003862 0.037976 0"
                    fullinertia="0.000345 0.000177 0.000401 8e-06 0 0"/>
          <geom class="t1_white" size="0.042" pos="0 0.01 0"/>
          <body name="AL3" pos="0.00025 0.0605 0">
            <joint name="Left_Elbow_Pitch" class="t1_arm" axis="0 1 0" range="-2.27 2.27"/>
            <inertial mass="1.02" pos="0 0.085353 -9.9e-05"
                      fullinertia="0.012869 0.000621 0.012798 0 0 -2.4e-05"/>
            <geom class="t1_white" type="capsule" size="0.034" fromto="0 0 0 0 0.12 0"/>
            <body name="left_hand_link" pos="0 0.1471 0">
              <joint name="Left_Elbow_Yaw" class="t1_arm" axis="0 0 1" range="-2.44 0"/>
              <inertial mass="0.327214" pos="-0.000108 0.109573 0.000591"
                        fullinertia="0.008159 0.000215 0.008131 -3e-06 0 1.7e-05"/>
              <geom name="left_hand" class="t1_collider" size="0.035" pos="0 0.2 0"/>
              <geom class="t1_graphite" type="cylinder" size="0.03" fromto="0 0 -0.03 0 0 0.03"/>
              <geom class="t1_white" type="capsule" size="0.028" fromto="0 0.03 0 0 0.17 0"/>
              <geom class="t1_graphite" size="0.033" pos="0 0.2 0"/>
            </body>
          </body>
        </body>
      </body>
      <body name="AR1" pos="0.0575 -0.1063 0.219" euler="0 0.00088113 0">
        <joint name="Right_Shoulder_Pitch" class="t1_arm" axis="0 1 0" range="-3.31 1.22"/>
        <inertial mass="0.53" pos="-0.000677 -0.044974 0"
                  fullinertia="0.001293 0.000293 0.001367 -1.7e-05 0 0"/>
        <geom class="t1_graphite" type="cylinder" size="0.035" fromto="0 0 0 0 -0.03 0"/>
        <body name="AR2" pos="0 -0.047 0">
          <joint name="Right_Shoulder_Roll" class="t1_arm" axis="1 0 0" range="-1.57 1.74"/>
          <inertial mass="0.16" pos="0.003862 -0.037976 0"
                    fullinertia="0.000345 0.000177 0.000401 -8e-06 0 0"/>
          <geom class="t1_white" size="0.042" pos="0 -0.01 0"/>
          <body name="AR3" pos="0.00025 -0.0605 0">
            <joint name="Right_Elbow_Pitch" class="t1_arm" axis="0 1 0" range="-2.27 2.27"/>
            <inertial mass="1.02" pos="0 -0.085353 -9.9e-05"
                      fullinertia="0.012869 0.000621 0.012798 0 0 2.4e-05"/>
            <geom class="t1_white" type="capsule" size="0.034" fromto="0 0 0 0 -0.12 0"/>
            <body name="right_hand_link" pos="0 -0.1471 0">
              <joint name="Right_Elbow_Yaw" class="t1_arm" axis="0 0 1" range="0 2.44"/>
              <inertial mass="0.327214" pos="-0.000108 -0.109573 0.000591"
                        fullinertia="0.008159 0.000215 0.008131 3e-06 0 -1.7e-05"/>
              <geom name="right_hand" class="t1_collider" size="0.035" pos="0 -0.2 0"/>
              <geom class="t1_graphite" type="cylinder" size="0.03" fromto="0 0 -0.03 0 0 0.03"/>
              <geom class="t1_white" type="capsule" size="0.028" fromto="0 -0.03 0 0 -0.17 0"/>
              <geom class="t1_graphite" size="0.033" pos="0 -0.2 0"/>
            </body>
          </body>
        </body>
      </body>
      <body name="Waist" pos="0.0625 0 -0.1155">
        <joint name="Waist" class="t1_hip" axis="0 0 1" range="-1.57 1.57"/>
        <inertial mass="2.581" pos="0.002284 3e-06 0.007301"
                  fullinertia="0.005289 0.005299 0.004821 0 0.000207 1e-06"/>
        <geom class="t1_white" type="ellipsoid" size="0.07 0.075 0.06"/>
        <geom class="t1_graphite" type="cylinder" size="0.048" fromto="0 -0.08 0 0 0.08 0"/>
        <body name="Hip_Pitch_Left" pos="0 0.106 0">
          <joint name="Left_Hip_Pitch" class="t1_hip_pitch" axis="0 1 0" range="-1.8 1.57"/>
          <inertial mass="1.021" pos="0.000534 -0.007296 -0.018083"
                    fullinertia="0.001805 0.001421 0.001292 6e-06 -1.5e-05 8e-05"/>
          <geom class="t1_graphite" size="0.05" pos="0 0 -0.01"/>
          <body name="Hip_Roll_Left" pos="0 0 -0.02">
            <joint name="Left_Hip_Roll" class="t1_hip" axis="1 0 0" range="-0.2 1.57"/>
            <inertial mass="0.385" pos="0.001101 2.4e-05 -0.05375"
                      fullinertia="0.001517 0.001743 0.000515 0 1.7e-05 0"/>
            <geom class="t1_graphite" type="cylinder" size="0.042" fromto="0 0 -0.02 0 0 -0.08"/>
            <body name="Hip_Yaw_Left" pos="0 0 -0.081854">
              <joint name="Left_Hip_Yaw" class="t1_hip" axis="0 0 1" range="-1 1"/>
              <inertial mass="2.166" pos="-0.007233 0.000206 -0.089184"
                        fullinertia="0.025108 0.025733 0.002787 -7e-06 0.002094 -5e-05"/>
              <geom name="left_thigh" class="t1_paired" type="capsule" size="0.05" fromto="0 0 0.06 -0.005 0 -0.08"/>
              <geom class="t1_white" type="capsule" size="0.05" fromto="0 0 -0.01 -0.008 0 -0.09"/>
              <geom class="t1_orange" type="cylinder" size="0.04" fromto="-0.014 -0.048 -0.134 -0.014 0.048 -0.134"/>
              <body name="Shank_Left" pos="-0.014 0 -0.134">
                <joint name="Left_Knee_Pitch" class="t1_knee" axis="0 1 0" range="0 2.34"/>
                <inertial mass="1.73" pos="-0.006012 0.000259 -0.124318"
                          fullinertia="0.034618 0.034539 0.001934 1.1e-05 0.001561 0.000197"/>
                <geom name="left_knee" class="t1_collider" size="0.05"/>
                <geom name="left_shin" class="t1_paired" type="capsule" size="0.05" fromto="0 0 -0.045 0 0 -0.195"/>
                <geom class="t1_white" type="ellipsoid" size="0.052 0.046 0.12" pos="0 0 -0.125"/>
                <geom class="t1_graphite" type="capsule" size="0.022" fromto="0 0 -0.18 0 0 -0.28"/>
                <body name="Ankle_Cross_Left" pos="0 0 -0.28">
                  <joint name="Left_Ankle_Pitch" class="t1_ankle_pitch" axis="0 1 0" range="-0.87 0.35"/>
                  <inertial mass="0.073" pos="-0.003722 0 -0.007981"
                            fullinertia="1.2e-05 2.9e-05 2.5e-05 0 3e-06 0"/>
                  <body name="left_foot_link" pos="0 0.00025 -0.012">
                    <joint name="Left_Ankle_Roll" class="t1_ankle_roll" axis="1 0 0" range="-0.44 0.44"/>
                    <inertial mass="0.685" pos="-0.000249 0 -0.00914"
                              fullinertia="0.002214 0.002385 0.002671 0 -0.000114 0"/>
                    <geom name="left_shoe" class="t1_paired" type="capsule" size="0.05" fromto="-0.05 0 0.01 0.075 0 0.01"/>
                    <geom class="t1_graphite" type="box" size="0.1115 0.05 0.008" pos="0.01 0 -0.022"/>
                    <geom class="t1_white" type="ellipsoid" size="0.1 0.046 0.024" pos="0.01 0 -0.008"/>
                    <body name="Left_foot" pos="0.01 0 -0.025">
                      <inertial mass="0" pos="0 0 0" diaginertia="0 0 0"/>
                      <geom name="left_heel_outer" class="t1_collider" size="0.005" pos="-0.092 0.035 0"/>
                      <geom name="left_heel_inner" class="t1_collider" size="0.005" pos="-0.092 -0.035 0"/>
                      <geom name="left_toe_outer" class="t1_collider" size="0.005" pos="0.092 0.035 0"/>
                      <geom name="left_toe_inner" class="t1_collider" size="0.005" pos="0.092 -0.035 0"/>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
        <body name="Hip_Pitch_Right" pos="0 -0.106 0">
          <joint name="Right_Hip_Pitch" class="t1_hip_pitch" axis="0 1 0" range="-1.8 1.57"/>
          <inertial mass="1.021" pos="0.000534 0.007514 -0.018082"
                    fullinertia="0.001805 0.001421 0.001292 -8e-06 -1.5e-05 -8.5e-05"/>
          <geom class="t1_graphite" size="0.05" pos="0 0 -0.01"/>
          <body name="Hip_Roll_Right" pos="0 0 -0.02">
            <joint name="Right_Hip_Roll" class="t1_hip" axis="1 0 0" range="-1.57 0.2"/>
            <inertial mass="0.385" pos="0.001099 2.4e-05 -0.053748"
                      fullinertia="0.001517 0.001743 0.000515 0 1.7e-05 0"/>
            <geom class="t1_graphite" type="cylinder" size="0.042" fromto="0 0 -0.02 0 0 -0.08"/>
            <body name="Hip_Yaw_Right" pos="0 0 -0.081854">
              <joint name="Right_Hip_Yaw" class="t1_hip" axis="0 0 1" range="-1 1"/>
              <inertial mass="2.17" pos="-0.007191 -0.000149 -0.08922"
                        fullinertia="0.025137 0.025762 0.002787 6e-06 0.002086 4.4e-05"/>
              <geom name="right_thigh" class="t1_paired" type="capsule" size="0.05" fromto="0 0 0.06 -0.005 0 -0.08"/>
              <geom class="t1_white" type="capsule" size="0.05" fromto="0 0 -0.01 -0.008 0 -0.09"/>
              <geom class="t1_orange" type="cylinder" size="0.04" fromto="-0.014 -0.048 -0.134 -0.014 0.048 -0.134"/>
              <body name="Shank_Right" pos="-0.014 0 -0.134">
                <joint name="Right_Knee_Pitch" class="t1_knee" axis="0 1 0" range="0 2.34"/>
                <inertial mass="1.79" pos="-0.005741 -0.000541 -0.122602"
                          fullinertia="0.035098 0.034958 0.002039 -9e-06 0.001554 -8.6e-05"/>
                <geom name="right_knee" class="t1_collider" size="0.05"/>
                <geom name="right_shin" class="t1_paired" type="capsule" size="0.05" fromto="0 0 -0.045 0 0 -0.195"/>
                <geom class="t1_white" type="ellipsoid" size="0.052 0.046 0.12" pos="0 0 -0.125"/>
                <geom class="t1_graphite" type="capsule" size="0.022" fromto="0 0 -0.18 0 0 -0.28"/>
                <body name="Ankle_Cross_Right" pos="0 0 -0.28">
                  <joint name="Right_Ankle_Pitch" class="t1_ankle_pitch" axis="0 1 0" range="-0.87 0.35"/>
                  <inertial mass="0.073" pos="-0.003722 0 -0.007981"
                            fullinertia="1.2e-05 2.9e-05 2.5e-05 0 3e-06 0"/>
                  <body name="right_foot_link" pos="0 -0.00025 -0.012">
                    <joint name="Right_Ankle_Roll" class="t1_ankle_roll" axis="1 0 0" range="-0.44 0.44"/>
                    <inertial mass="0.685" pos="-0.000248 0 -0.00914"
                              fullinertia="0.002214 0.002385 0.002671 0 -0.000114 0"/>
                    <geom name="right_shoe" class="t1_paired" type="capsule" size="0.05" fromto="-0.05 0 0.01 0.075 0 0.01"/>
                    <geom class="t1_graphite" type="box" size="0.1115 0.05 0.008" pos="0.01 0 -0.022"/>
                    <geom class="t1_white" type="ellipsoid" size="0.1 0.046 0.024" pos="0.01 0 -0.008"/>
                    <body name="Right_foot" pos="0.01 0 -0.025">
                      <inertial mass="0" pos="0 0 0" diaginertia="0 0 0"/>
                      <geom name="right_heel_outer" class="t1_collider" size="0.005" pos="-0.092 -0.035 0"/>
                      <geom name="right_heel_inner" class="t1_collider" size="0.005" pos="-0.092 0.035 0"/>
                      <geom name="right_toe_outer" class="t1_collider" size="0.005" pos="0.092 -0.035 0"/>
                      <geom name="right_toe_inner" class="t1_collider" size="0.005" pos="0.092 0.035 0"/>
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
  </contact>

  <actuator>
    <position name="AAHead_yaw" class="t1_head" joint="AAHead_yaw"/>
    <position name="Head_pitch" class="t1_head" joint="Head_pitch"/>
    <position name="Left_Shoulder_Pitch" class="t1_arm" joint="Left_Shoulder_Pitch"/>
    <position name="Left_Shoulder_Roll" class="t1_arm" joint="Left_Shoulder_Roll"/>
    <position name="Left_Elbow_Pitch" class="t1_arm" joint="Left_Elbow_Pitch"/>
    <position name="Left_Elbow_Yaw" class="t1_arm" joint="Left_Elbow_Yaw"/>
    <position name="Right_Shoulder_Pitch" class="t1_arm" joint="Right_Shoulder_Pitch"/>
    <position name="Right_Shoulder_Roll" class="t1_arm" joint="Right_Shoulder_Roll"/>
    <position name="Right_Elbow_Pitch" class="t1_arm" joint="Right_Elbow_Pitch"/>
    <position name="Right_Elbow_Yaw" class="t1_arm" joint="Right_Elbow_Yaw"/>
    <position name="Waist" class="t1_hip" joint="Waist"/>
    <position name="Left_Hip_Pitch" class="t1_hip_pitch" joint="Left_Hip_Pitch"/>
    <position name="Left_Hip_Roll" class="t1_hip" joint="Left_Hip_Roll" forcerange="-25 25"/>
    <position name="Left_Hip_Yaw" class="t1_hip" joint="Left_Hip_Yaw"/>
    <position name="Left_Knee_Pitch" class="t1_knee" joint="Left_Knee_Pitch"/>
    <position name="Left_Ankle_Pitch" class="t1_ankle_pitch" joint="Left_Ankle_Pitch"/>
    <position name="Left_Ankle_Roll" class="t1_ankle_roll" joint="Left_Ankle_Roll"/>
    <position name="Right_Hip_Pitch" class="t1_hip_pitch" joint="Right_Hip_Pitch"/>
    <position name="Right_Hip_Roll" class="t1_hip" joint="Right_Hip_Roll" forcerange="-25 25"/>
    <position name="Right_Hip_Yaw" class="t1_hip" joint="Right_Hip_Yaw"/>
    <position name="Right_Knee_Pitch" class="t1_knee" joint="Right_Knee_Pitch"/>
    <position name="Right_Ankle_Pitch" class="t1_ankle_pitch" joint="Right_Ankle_Pitch"/>
    <position name="Right_Ankle_Roll" class="t1_ankle_roll" joint="Right_Ankle_Roll"/>
  </actuator>
</mujoco>
