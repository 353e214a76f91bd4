<!-- The Unitree Go2 in primitives. Lengths, inertias, limits and names are Unitree's published figures. -->
<mujoco model="go2">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" solver="Newton" cone="pyramidal"
          iterations="10" tolerance="1e-5"/>

  <default>
    <default class="go2">
      <joint armature="0.01" damping="0.1" frictionloss="0.2"/>
      <position kp="35" kv="0.7"/>
      <geom density="0"/>
      <!-- Colliders meet the ground and not each other. They are few, since each costs simulation time. -->
      <default class="go2_collider">
        <geom group="3" contype="1" conaffinity="0" condim="3" friction="0.8" rgba="0.9 0.4 0.1 0.5"/>
      </default>
      <default class="go2_visual">
        <geom group="2" contype="0" conaffinity="0"/>
        <default class="go2_silver"><geom rgba="0.76 0.78 0.82 1"/></default>
        <default class="go2_graphite"><geom rgba="0.31 0.32 0.36 1"/></default>
        <default class="go2_black"><geom rgba="0.08 0.085 0.1 1"/></default>
        <default class="go2_light"><geom rgba="0.35 0.8 1 1"/></default>
      </default>
    </default>
  </default>

  <worldbody>
    <body name="base_link" pos="0 0 0.445" childclass="go2">
      <freejoint name="root"/>
      <inertial mass="6.921" pos="0.021112 0 -0.005366"
                fullinertia="0.02448 0.098077 0.107 0.000122 0.001485 -3.1e-05"/>
      <geom name="chest" class="go2_collider" size="0.06" pos="0.08 0 0"/>
      <geom name="rump" class="go2_collider" size="0.06" pos="-0.17 0 0"/>
      <geom name="head" class="go2_collider" size="0.075" pos="0.275 0 -0.03"/>
      <!-- Trunk: a box with rounded edges. -->
      <geom class="go2_silver" type="box" size="0.105 0.062 0.057"/>
      <geom class="go2_silver" type="box" size="0.105 0.092 0.027"/>
      <geom class="go2_silver" type="capsule" size="0.03" fromto="-0.105 0.062 0.027 0.105 0.062 0.027"/>
      <geom class="go2_silver" type="capsule" size="0.03" fromto="-0.105 0.062 -0.027 0.105 0.062 -0.027"/>
      <geom class="go2_silver" type="capsule" size="0.03" fromto="-0.105 -0.062 0.027 0.105 -0.062 0.027"/>
      <geom class="go2_silver" type="capsule" size="0.03" fromto="-0.105 -0.062 -0.027 0.105 -0.062 -0.027"/>
      <geom class="go2_silver" type="capsule" size="0.03" fromto="0.105 0.062 -0.027 0.105 0.062 0.027"/>
      <geom class="go2_silver" type="capsule" size="0.03" fromto="-0.105 0.062 -0.027 -0.105 0.062 0.027"/>
      <geom class="go2_silver" type="capsule" size="0.03" fromto="0.105 -0.062 -0.027 0.105 -0.062 0.027"/>
      <geom class="go2_silver" type="capsule" size="0.03" fromto="-0.105 -0.062 -0.027 -0.105 -0.062 0.027"/>
      <geom class="go2_silver" type="capsule" size="0.03" fromto="0.105 -0.062 0.027 0.105 0.062 0.027"/>
      <geom class="go2_silver" type="capsule" size="0.03" fromto="-0.105 -0.062 0.027 -0.105 0.062 0.027"/>
      <geom class="go2_graphite" type="box" size="0.06 0.0925 0.008" pos="0 0 -0.008"/>
      <geom class="go2_graphite" type="box" size="0.085 0.03 0.002" pos="-0.01 0 0.058"/>
      <!-- Spine and head, with the sensor face and the lidar under the chin. -->
      <geom class="go2_silver" type="capsule" size="0.036" fromto="-0.225 0.018 0.0205 0.285 0.018 0.0205"/>
      <geom class="go2_silver" type="capsule" size="0.036" fromto="-0.225 -0.018 0.0205 0.285 -0.018 0.0205"/>
      <geom class="go2_silver" type="box" size="0.255 0.018 0.036" pos="0.03 0 0.0205"/>
      <geom class="go2_silver" type="capsule" size="0.036" fromto="-0.225 -0.018 0.0205 -0.225 0.018 0.0205"/>
      <geom class="go2_silver" type="capsule" size="0.036" fromto="0.285 0.018 0.0205 0.277 0.012 -0.022"/>
      <geom class="go2_silver" type="capsule" size="0.036" fromto="0.285 -0.018 0.0205 0.277 -0.012 -0.022"/>
      <geom class="go2_silver" type="capsule" size="0.036" fromto="0.285 -0.018 0.0205 0.285 0.018 0.0205"/>
      <geom class="go2_silver" type="capsule" size="0.036" fromto="0.277 0.012 -0.022 0.2 0.012 0.005"/>
      <geom class="go2_silver" type="capsule" size="0.036" fromto="0.277 -0.012 -0.022 0.2 -0.012 0.005"/>
      <geom class="go2_black" type="capsule" size="0.026" fromto="0.302 0 0.02 0.294 0 -0.022"/>
      <geom class="go2_light" type="cylinder" size="0.006" fromto="0.32 0 0.018 0.329 0 0.018"/>
      <geom class="go2_graphite" type="cylinder" size="0.036" fromto="0.279 0 -0.04 0.29 0 -0.072"/>
      <geom class="go2_black" size="0.032" pos="0.291 0 -0.074"/>
      <body name="FL_hip" pos="0.1934 0.0465 0">
        <joint name="FL_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>
        <inertial mass="0.678" pos="-0.0054 0.00194 -0.000105"
                  fullinertia="0.00048 0.000884 0.000596 -3.01e-06 1.11e-06 -1.42e-06"/>
        <geom class="go2_graphite" type="cylinder" size="0.044" fromto="-0.055 0 0 0.02 0 0"/>
        <geom class="go2_silver" type="cylinder" size="0.047" fromto="0 0.005 0 0 0.066 0"/>
        <geom class="go2_graphite" type="cylinder" size="0.043" fromto="0 0.066 0 0 0.076 0"/>
        <body name="FL_thigh" pos="0 0.0955 0">
          <joint name="FL_thigh_joint" axis="0 1 0" range="-1.5708 3.4907"/>
          <inertial mass="1.152" pos="-0.00374 -0.0223 -0.0327"
                    fullinertia="0.00584 0.0058 0.00103 8.72e-05 -0.000289 0.000808"/>
          <geom name="FL_knee" class="go2_collider" size="0.02" pos="0 0 -0.213"/>
          <geom class="go2_silver" type="cylinder" size="0.048" fromto="0 -0.02 0 0 0.016 0"/>
          <geom class="go2_silver" type="cylinder" size="0.043" fromto="0 0.016 0 0 0.023 0"/>
          <geom class="go2_graphite" type="cylinder" size="0.022" fromto="0 0.023 0 0 0.026 0"/>
          <geom class="go2_silver" type="box" size="0.011 0.0158 0.048" pos="0 0 -0.065"/>
          <geom class="go2_silver" type="capsule" size="0.016" fromto="0.022 0 -0.02 0 0 -0.208"/>
          <geom class="go2_silver" type="capsule" size="0.016" fromto="-0.022 0 -0.02 0 0 -0.208"/>
          <geom class="go2_graphite" type="cylinder" size="0.019" fromto="0 -0.018 -0.213 0 0.018 -0.213"/>
          <body name="FL_calf" pos="0 0 -0.213">
            <joint name="FL_calf_joint" axis="0 1 0" range="-2.7227 -0.83776"/>
            <inertial mass="0.241352" pos="0.00629595 -0.000622121 -0.141417"
                      fullinertia="0.00146354 0.00148999 5.327e-05 2.2e-07 5.97e-06 1.225e-05"/>
            <geom name="FL_shin" class="go2_collider" size="0.012" pos="0.02 0 -0.148"/>
            <geom class="go2_graphite" type="capsule" size="0.012" fromto="0 0 0 0.02 0 -0.115"/>
            <geom class="go2_graphite" type="capsule" size="0.0105" fromto="0.02 0 -0.115 0.017 0 -0.17"/>
            <geom class="go2_graphite" type="capsule" size="0.0105" fromto="0.017 0 -0.17 0 0 -0.208"/>
            <body name="FL_foot" pos="-0.002 0 -0.213">
              <inertial mass="0" pos="0 0 0" diaginertia="0 0 0"/>
              <geom name="FL_foot" class="go2_collider" size="0.022"/>
              <geom class="go2_graphite" size="0.022"/>
            </body>
          </body>
        </body>
      </body>
      <body name="FR_hip" pos="0.1934 -0.0465 0">
        <joint name="FR_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>
        <inertial mass="0.678" pos="-0.0054 -0.00194 -0.000105"
                  fullinertia="0.00048 0.000884 0.000596 3.01e-06 1.11e-06 1.42e-06"/>
        <geom class="go2_graphite" type="cylinder" size="0.044" fromto="-0.055 0 0 0.02 0 0"/>
        <geom class="go2_silver" type="cylinder" size="0.047" fromto="0 -0.005 0 0 -0.066 0"/>
        <geom class="go2_graphite" type="cylinder" size="0.043" fromto="0 -0.066 0 0 -0.076 0"/>
        <body name="FR_thigh" pos="0 -0.0955 0">
          <joint name="FR_thigh_joint" axis="0 1 0" range="-1.5708 3.4907"/>
          <inertial mass="1.152" pos="-0.00374 0.0223 -0.0327"
                    fullinertia="0.00584 0.0058 0.00103 -8.72e-05 -0.000289 -0.000808"/>
          <geom name="FR_knee" class="go2_collider" size="0.02" pos="0 0 -0.213"/>
          <geom class="go2_silver" type="cylinder" size="0.048" fromto="0 0.02 0 0 -0.016 0"/>
          <geom class="go2_silver" type="cylinder" size="0.043" fromto="0 -0.016 0 0 -0.023 0"/>
          <geom class="go2_graphite" type="cylinder" size="0.022" fromto="0 -0.023 0 0 -0.026 0"/>
          <geom class="go2_silver" type="box" size="0.011 0.0158 0.048" pos="0 0 -0.065"/>
          <geom class="go2_silver" type="capsule" size="0.016" fromto="0.022 0 -0.02 0 0 -0.208"/>
          <geom class="go2_silver" type="capsule" size="0.016" fromto="-0.022 0 -0.02 0 0 -0.208"/>
          <geom class="go2_graphite" type="cylinder" size="0.019" fromto="0 0.018 -0.213 0 -0.018 -0.213"/>
          <body name="FR_calf" pos="0 0 -0.213">
            <joint name="FR_calf_joint" axis="0 1 0" range="-2.7227 -0.83776"/>
            <inertial mass="0.241352" pos="0.00629595 0.000622121 -0.141417"
                      fullinertia="0.00146354 0.00148999 5.327e-05 -2.2e-07 5.97e-06 -1.225e-05"/>
            <geom name="FR_shin" class="go2_collider" size="0.012" pos="0.02 0 -0.148"/>
            <geom class="go2_graphite" type="capsule" size="0.012" fromto="0 0 0 0.02 0 -0.115"/>
            <geom class="go2_graphite" type="capsule" size="0.0105" fromto="0.02 0 -0.115 0.017 0 -0.17"/>
            <geom class="go2_graphite" type="capsule" size="0.0105" fromto="0.017 0 -0.17 0 0 -0.208"/>
            <body name="FR_foot" pos="-0.002 0 -0.213">
              <inertial mass="0" pos="0 0 0" diaginertia="0 0 0"/>
              <geom name="FR_foot" class="go2_collider" size="0.022"/>
              <geom class="go2_graphite" size="0.022"/>
            </body>
          </body>
        </body>
      </body>
      <body name="RL_hip" pos="-0.1934 0.0465 0">
        <joint name="RL_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>
        <inertial mass="0.678" pos="0.0054 0.00194 -0.000105"
                  fullinertia="0.00048 0.000884 0.000596 3.01e-06 -1.11e-06 -1.42e-06"/>
        <geom class="go2_graphite" type="cylinder" size="0.044" fromto="0.055 0 0 -0.02 0 0"/>
        <geom class="go2_silver" type="cylinder" size="0.047" fromto="0 0.005 0 0 0.066 0"/>
        <geom class="go2_graphite" type="cylinder" size="0.043" fromto="0 0.066 0 0 0.076 0"/>
        <body name="RL_thigh" pos="0 0.0955 0">
          <joint name="RL_thigh_joint" axis="0 1 0" range="-0.5236 4.5379"/>
          <inertial mass="1.152" pos="-0.00374 -0.0223 -0.0327"
                    fullinertia="0.00584 0.0058 0.00103 8.72e-05 -0.000289 0.000808"/>
          <geom name="RL_knee" class="go2_collider" size="0.02" pos="0 0 -0.213"/>
          <geom class="go2_silver" type="cylinder" size="0.048" fromto="0 -0.02 0 0 0.016 0"/>
          <geom class="go2_silver" type="cylinder" size="0.043" fromto="0 0.016 0 0 0.023 0"/>
          <geom class="go2_graphite" type="cylinder" size="0.022" fromto="0 0.023 0 0 0.026 0"/>
          <geom class="go2_silver" type="box" size="0.011 0.0158 0.048" pos="0 0 -0.065"/>
          <geom class="go2_silver" type="capsule" size="0.016" fromto="0.022 0 -0.02 0 0 -0.208"/>
          <geom class="go2_silver" type="capsule" size="0.016" fromto="-0.022 0 -0.02 0 0 -0.208"/>
          <geom class="go2_graphite" type="cylinder" size="0.019" fromto="0 -0.018 -0.213 0 0.018 -0.213"/>
          <body name="RL_calf" pos="0 0 -0.213">
            <joint name="RL_calf_joint" axis="0 1 0" range="-2.7227 -0.83776"/>
            <inertial mass="0.241352" pos="0.00629595 -0.000622121 -0.141417"
                      fullinertia="0.00146354 0.00148999 5.327e-05 2.2e-07 5.97e-06 1.225e-05"/>
            <geom name="RL_shin" class="go2_collider" size="0.012" pos="0.02 0 -0.148"/>
            <geom class="go2_graphite" type="capsule" size="0.012" fromto="0 0 0 0.02 0 -0.115"/>
            <geom class="go2_graphite" type="capsule" size="0.0105" fromto="0.02 0 -0.115 0.017 0 -0.17"/>
            <geom class="go2_graphite" type="capsule" size="0.0105" fromto="0.017 0 -0.17 0 0 -0.208"/>
            <body name="RL_foot" pos="-0.002 0 -0.213">
              <inertial mass="0" pos="0 0 0" diaginertia="0 0 0"/>
              <geom name="RL_foot" class="go2_collider" size="0.022"/>
              <geom class="go2_graphite" size="0.022"/>
            </body>
          </body>
        </body>
      </body>
      <body name="RR_hip" pos="-0.1934 -0.0465 0">
        <joint name="RR_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>
        <inertial mass="0.678" pos="0.0054 -0.00194 -0.000105"
                  fullinertia="0.00048 0.000884 0.000596 -3.01e-06 -1.11e-06 1.42e-06"/>
        <geom class="go2_graphite" type="cylinder" size="0.044" fromto="0.055 0 0 -0.02 0 0"/>
        <geom class="go2_silver" type="cylinder" size="0.047" fromto="0 -0.005 0 0 -0.066 0"/>
        <geom class="go2_graphite" type="cylinder" size="0.043" fromto="0 -0.066 0 0 -0.076 0"/>
        <body name="RR_thigh" pos="0 -0.0955 0">
          <joint name="RR_thigh_joint" axis="0 1 0" range="-0.5236 4.5379"/>
          <inertial mass="1.152" pos="-0.00374 0.0223 -0.0327"
                    fullinertia="0.00584 0.0058 0.00103 -8.72e-05 -0.000289 -0.000808"/>
          <geom name="RR_knee" class="go2_collider" size="0.02" pos="0 0 -0.213"/>
          <geom class="go2_silver" type="cylinder" size="0.048" fromto="0 0.02 0 0 -0.016 0"/>
          <geom class="go2_silver" type="cylinder" size="0.043" fromto="0 -0.016 0 0 -0.023 0"/>
          <geom class="go2_graphite" type="cylinder" size="0.022" fromto="0 -0.023 0 0 -0.026 0"/>
          <geom class="go2_silver" type="box" size="0.011 0.0158 0.048" pos="0 0 -0.065"/>
          <geom class="go2_silver" type="capsule" size="0.016" fromto="0.022 0 -0.02 0 0 -0.208"/>
          <geom class="go2_silver" type="capsule" size="0.016" fromto="-0.022 0 -0.02 0 0 -0.208"/>
          <geom class="go2_graphite" type="cylinder" size="0.019" fromto="0 0.018 -0.213 0 -0.018 -0.213"/>
          <body name="RR_calf" pos="0 0 -0.213">
            <joint name="RR_calf_joint" axis="0 1 0" range="-2.7227 -0.83776"/>
            <inertial mass="0.241352" pos="0.00629595 0.000622121 -0.141417"
                      fullinertia="0.00146354 0.00148999 5.327e-05 -2.2e-07 5.97e-06 -1.225e-05"/>
            <geom name="RR_shin" class="go2_collider" size="0.012" pos="0.02 0 -0.148"/>
            <geom class="go2_graphite" type="capsule" size="0.012" fromto="0 0 0 0.02 0 -0.115"/>
            <geom class="go2_graphite" type="capsule" size="0.0105" fromto="0.02 0 -0.115 0.017 0 -0.17"/>
            <geom class="go2_graphite" type="capsule" size="0.0105" fromto="0.017 0 -0.17 0 0 -0.208"/>
            <body name="RR_foot" pos="-0.002 0 -0.213">
              <inertial mass="0" pos="0 0 0" diaginertia="0 0 0"/>
              <geom name="RR_foot" class="go2_collider" size="0.022"/>
              <geom class="go2_graphite" size="0.022"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="FL_hip" class="go2" joint="FL_hip_joint" forcerange="-23.7 23.7"/>
    <position name="FL_thigh" class="go2" joint="FL_thigh_joint" forcerange="-23.7 23.7"/>
    <position name="FL_calf" class="go2" joint="FL_calf_joint" forcerange="-45.43 45.43"/>
    <position name="FR_hip" class="go2" joint="FR_hip_joint" forcerange="-23.7 23.7"/>
    <position name="FR_thigh" class="go2" joint="FR_thigh_joint" forcerange="-23.7 23.7"/>
    <position name="FR_calf" class="go2" joint="FR_calf_joint" forcerange="-45.43 45.43"/>
    <position name="RL_hip" class="go2" joint="RL_hip_joint" forcerange="-23.7 23.7"/>
    <position name="RL_thigh" class="go2" joint="RL_thigh_joint" forcerange="-23.7 23.7"/>
    <position name="RL_calf" class="go2" joint="RL_calf_joint" forcerange="-45.43 45.43"/>
    <position name="RR_hip" class="go2" joint="RR_hip_joint" forcerange="-23.7 23.7"/>
    <position name="RR_thigh" class="go2" joint="RR_thigh_joint" forcerange="-23.7 23.7"/>
    <position name="RR_calf" class="go2" joint="RR_calf_joint" forcerange="-45.43 45.43"/>
  </actuator>

  <keyframe>
    <key name="home"
         qpos="0 0 0.323503 1 0 0 0
               0.1 0.8 -1.5
               -0.1 0.8 -1.5
               0.1 1 -1.5
               -0.1 1 -1.5"
         ctrl="0.1 0.8 -1.5
               -0.1 0.8 -1.5
               0.1 1 -1.5
               -0.1 1 -1.5"/>
  </keyframe>
</mujoco>
