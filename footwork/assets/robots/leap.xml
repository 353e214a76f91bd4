<!-- The right LEAP hand in primitives. Lengths, inertias, limits, motor figures and names are those published with
     MuJoCo Playground's model of it, and so is the mount: palm up, with the fingers 20 degrees downhill. -->
<mujoco model="leap">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast" solver="Newton" cone="pyramidal"
          iterations="20" tolerance="1e-5"/>

  <default>
    <default class="leap">
      <!-- A Dynamixel XC330 under a current limit. Against this damping, a joint's top speed is 1 rad/s. -->
      <joint axis="0 0 -1" armature="0.00149376" damping="0.2" frictionloss="0.02"/>
      <position kp="3" forcerange="-0.2196 0.2196"/>
      <geom type="box" density="0"/>
      <pair condim="1" solref="0.02 1" solimp="0.95 0.99 0.001"/>
      <!-- Colliders meet loose objects. Fingers meet each other and the palm only in the pairs below. -->
      <default class="leap_collider">
        <geom group="3" contype="1" conaffinity="0" friction="0.2" rgba="0.9 0.4 0.1 0.5"
              solref="0.02 1" solimp="0.95 0.99 0.001"/>
        <default class="leap_tip"><geom type="capsule" size="0.012" friction="0.7"/></default>
        <!-- Stands in for a link's box where fingers meet, since two capsules cost far less than two boxes. -->
        <default class="leap_sleeve"><geom type="capsule" size="0.015" contype="0"/></default>
      </default>
      <default class="leap_visual">
        <geom group="2" contype="0" conaffinity="0"/>
        <default class="leap_print"><geom rgba="0.36 0.37 0.4 1"/></default>
        <default class="leap_motor"><geom rgba="0.1 0.1 0.11 1"/></default>
        <default class="leap_bracket"><geom rgba="0.62 0.64 0.67 1"/></default>
        <default class="leap_rubber"><geom type="capsule" size="0.012" rgba="0.95 0.94 0.9 1"/></default>
      </default>
    </default>
  </default>

  <worldbody>
    <body name="palm" childclass="leap" pos="0.124 -0.0305 -0.06045" quat="0 1 0 -0.175">
      <inertial mass="0.237" pos="-0.049542 -0.042914 -0.010227" quat="0.565586 0.427629 -0.574956 0.408254"
                diaginertia="0.000407345 0.000304759 0.000180736"/>
      <!-- Where an object lies on the palm, between the curled fingers and the thumb. Its z leaves the palm. -->
      <site name="cradle" pos="-0.038 -0.037 -0.0345" quat="0 1 0 0" group="4"/>
      <geom class="leap_print" pos="-0.044 -0.034 -0.0115" size="0.016 0.059 0.023"/>
      <geom class="leap_print" pos="-0.08 -0.057 -0.0115" size="0.02 0.03 0.023"/>
      <geom class="leap_print" pos="-0.024 -0.035 -0.005" size="0.004 0.06 0.017"/>
      <geom class="leap_print" pos="-0.08 -0.001 0.01" size="0.02 0.026 0.002"/>
      <geom class="leap_print" pos="-0.098 -0.009 -0.006" size="0.002 0.018 0.017"/>
      <geom class="leap_motor" pos="-0.009 0.008 -0.011" size="0.011 0.013 0.017"/>
      <geom class="leap_motor" pos="-0.009 -0.037 -0.011" size="0.011 0.013 0.017"/>
      <geom class="leap_motor" pos="-0.009 -0.082 -0.011" size="0.011 0.013 0.017"/>
      <geom class="leap_bracket" type="cylinder" fromto="-0.1 -0.04 -0.005 -0.125 -0.04 -0.005" size="0.02"/>
      <geom class="leap_collider" name="palm" pos="-0.047 -0.034 -0.0115" size="0.013 0.059 0.023"/>
      <geom class="leap_collider" name="heel" pos="-0.078 -0.057 -0.0115" size="0.022 0.03 0.023"/>
      <geom class="leap_collider" name="knuckles" pos="-0.016 -0.037 -0.011" size="0.018 0.058 0.017"/>
      <body name="if_bs" pos="-0.007 0.023 -0.0187" quat="0.5 0.5 0.5 -0.5">
        <joint name="if_mcp" range="-0.314 2.23"/>
        <inertial mass="0.044" pos="-0.022516 0.033882 0.016359" quat="0.388092 0.677951 -0.247713 0.573067"
                  diaginertia="1.74972e-05 1.61504e-05 7.21342e-06"/>
        <geom class="leap_bracket" pos="0 0.017 0.0147" size="0.01 0.002 0.017"/>
        <geom class="leap_bracket" pos="0 0.005 -0.0008" size="0.009 0.012 0.0015"/>
        <geom class="leap_bracket" pos="0 0.005 0.0302" size="0.009 0.012 0.0015"/>
        <geom class="leap_print" pos="-0.0142 0.033 0.0147" size="0.002 0.016 0.012"/>
        <geom class="leap_collider" name="if_bs" pos="0 0.018 0.0147" size="0.01 0.003 0.017"/>
        <body name="if_px" pos="-0.0122 0.0381 0.0145" quat="0.5 -0.5 -0.5 0.5">
          <joint name="if_rot" range="-1.047 1.047"/>
          <inertial mass="0.032" pos="0.0075 -0.0002 -0.011" diaginertia="3.0933e-06 4.3733e-06 4.8853e-06"/>
          <geom class="leap_motor" pos="0.0075 -0.0002 -0.011" size="0.017 0.013 0.011"/>
          <geom class="leap_collider" name="if_px" pos="0.0075 -0.0002 -0.011" size="0.017 0.013 0.011"/>
          <body name="if_md" pos="0.015 0.0143 -0.013" quat="0.5 0.5 -0.5 0.5">
            <joint name="if_pip" range="-0.506 1.885"/>
            <inertial mass="0.037" pos="0.0054215 -0.029148 0.015" quat="0.687228 0.687228 0.166487 0.166487"
                      diaginertia="8.28004e-06 8.1598e-06 5.39516e-06"/>
            <geom class="leap_bracket" pos="0 -0.021 0.015" size="0.008 0.003 0.015"/>
            <geom class="leap_bracket" pos="0 -0.007 0" size="0.008 0.014 0.001"/>
            <geom class="leap_bracket" pos="0 -0.007 0.029" size="0.008 0.014 0.001"/>
            <geom class="leap_motor" pos="0.0075 -0.035 0.015" size="0.017 0.011 0.013"/>
            <geom class="leap_collider" name="if_md" pos="0.0075 -0.035 0.015" size="0.017 0.011 0.013"/>
            <geom class="leap_sleeve" name="if_sleeve" fromto="0 -0.004 0.015 0.009 -0.034 0.015"/>
            <body name="if_ds" pos="0 -0.0361 0.0002">
              <joint name="if_dip" range="-0.366 2.042"/>
              <inertial mass="0.016" pos="-0.0008794 -0.027019 0.014594" quat="0.702905 0.710643 -0.0212937 -0.0214203"
                        diaginertia="3.71863e-06 3.02396e-06 1.6518e-06"/>
              <geom class="leap_bracket" pos="0 -0.017 0.015" size="0.01 0.003 0.015"/>
              <geom class="leap_bracket" pos="0 -0.005 0.0005" size="0.008 0.012 0.001"/>
              <geom class="leap_bracket" pos="0 -0.005 0.0295" size="0.008 0.012 0.001"/>
              <geom class="leap_rubber" fromto="-0.0005 -0.024 0.0145 -0.0016 -0.038 0.0145"/>
              <geom class="leap_tip" name="if_tip" fromto="-0.0005 -0.02 0.0145 -0.0016 -0.038 0.0145"/>
            </body>
          </body>
        </body>
      </body>
      <body name="mf_bs" pos="-0.0071 -0.0224 -0.0187" quat="0.5 0.5 0.5 -0.5">
        <joint name="mf_mcp" range="-0.314 2.23"/>
        <inertial mass="0.044" pos="-0.022516 0.033882 0.016359" quat="0.388092 0.677951 -0.247713 0.573067"
                  diaginertia="1.74972e-05 1.61504e-05 7.21342e-06"/>
        <geom class="leap_bracket" pos="0 0.017 0.0147" size="0.01 0.002 0.017"/>
        <geom class="leap_bracket" pos="0 0.005 -0.0008" size="0.009 0.012 0.0015"/>
        <geom class="leap_bracket" pos="0 0.005 0.0302" size="0.009 0.012 0.0015"/>
        <geom class="leap_print" pos="-0.0142 0.033 0.0147" size="0.002 0.016 0.012"/>
        <geom class="leap_collider" name="mf_bs" pos="0 0.018 0.0147" size="0.01 0.003 0.017"/>
        <body name="mf_px" pos="-0.0122 0.0381 0.0145" quat="0.5 -0.5 -0.5 0.5">
          <joint name="mf_rot" range="-1.047 1.047"/>
          <inertial mass="0.032" pos="0.0075 -0.0002 -0.011" diaginertia="3.0933e-06 4.3733e-06 4.8853e-06"/>
          <geom class="leap_motor" pos="0.0075 -0.0002 -0.011" size="0.017 0.013 0.011"/>
          <geom class="leap_collider" name="mf_px" pos="0.0075 -0.0002 -0.011" size="0.017 0.013 0.011"/>
          <body name="mf_md" pos="0.015 0.0143 -0.013" quat="0.5 0.5 -0.5 0.5">
            <joint name="mf_pip" range="-0.506 1.885"/>
            <inertial mass="0.037" pos="0.0054215 -0.029148 0.015" quat="0.687228 0.687228 0.166487 0.166487"
                      diaginertia="8.28004e-06 8.1598e-06 5.39516e-06"/>
            <geom class="leap_bracket" pos="0 -0.021 0.015" size="0.008 0.003 0.015"/>
            <geom class="leap_bracket" pos="0 -0.007 0" size="0.008 0.014 0.001"/>
            <geom class="leap_bracket" pos="0 -0.007 0.029" size="0.008 0.014 0.001"/>
            <geom class="leap_motor" pos="0.0075 -0.035 0.015" size="0.017 0.011 0.013"/>
            <geom class="leap_collider" name="mf_md" pos="0.0075 -0.035 0.015" size="0.017 0.011 0.013"/>
            <geom class="leap_sleeve" name="mf_sleeve" fromto="0 -0.004 0.015 0.009 -0.034 0.015"/>
            <body name="mf_ds" pos="0 -0.0361 0.0002">
              <joint name="mf_dip" range="-0.366 2.042"/>
              <inertial mass="0.016" pos="-0.0008794 -0.027019 0.014594" quat="0.702905 0.710643 -0.0212937 -0.0214203"
                        diaginertia="3.71863e-06 3.02396e-06 1.6518e-06"/>
              <geom class="leap_bracket" pos="0 -0.017 0.015" size="0.01 0.003 0.015"/>
              <geom class="leap_bracket" pos="0 -0.005 0.0005" size="0.008 0.012 0.001"/>
              <geom class="leap_bracket" pos="0 -0.005 0.0295" size="0.008 0.012 0.001"/>
              <geom class="leap_rubber" fromto="-0.0005 -0.024 0.0145 -0.0016 -0.038 0.0145"/>
              <geom class="leap_tip" name="mf_tip" fromto="-0.0005 -0.02 0.0145 -0.0016 -0.038 0.0145"/>
            </body>
          </body>
        </body>
      </body>
      <body name="rf_bs" pos="-0.00709 -0.0678 -0.0187" quat="0.5 0.5 0.5 -0.5">
        <joint name="rf_mcp" range="-0.314 2.23"/>
        <inertial mass="0.044" pos="-0.022516 0.033882 0.016359" quat="0.388092 0.677951 -0.247713 0.573067"
                  diaginertia="1.74972e-05 1.61504e-05 7.21342e-06"/>
        <geom class="leap_bracket" pos="0 0.017 0.0147" size="0.01 0.002 0.017"/>
        <geom class="leap_bracket" pos="0 0.005 -0.0008" size="0.009 0.012 0.0015"/>
        <geom class="leap_bracket" pos="0 0.005 0.0302" size="0.009 0.012 0.0015"/>
        <geom class="leap_print" pos="-0.0142 0.033 0.0147" size="0.002 0.016 0.012"/>
        <geom class="leap_collider" name="rf_bs" pos="0 0.018 0.0147" size="0.01 0.003 0.017"/>
        <body name="rf_px" pos="-0.0122 0.0381 0.0145" quat="0.5 -0.5 -0.5 0.5">
          <joint name="rf_rot" range="-1.047 1.047"/>
          <inertial mass="0.032" pos="0.0075 -0.0002 -0.011" diaginertia="3.0933e-06 4.3733e-06 4.8853e-06"/>
          <geom class="leap_motor" pos="0.0075 -0.0002 -0.011" size="0.017 0.013 0.011"/>
          <geom class="leap_collider" name="rf_px" pos="0.0075 -0.0002 -0.011" size="0.017 0.013 0.011"/>
          <body name="rf_md" pos="0.015 0.0143 -0.013" quat="0.5 0.5 -0.5 0.5">
            <joint name="rf_pip" range="-0.506 1.885"/>
            <inertial mass="0.037" pos="0.0054215 -0.029148 0.015" quat="0.687228 0.687228 0.166487 0.166487"
                      diaginertia="8.28004e-06 8.1598e-06 5.39516e-06"/>
            <geom class="leap_bracket" pos="0 -0.021 0.015" size="0.008 0.003 0.015"/>
            <geom class="leap_bracket" pos="0 -0.007 0" size="0.008 0.014 0.001"/>
            <geom class="leap_bracket" pos="0 -0.007 0.029" size="0.008 0.014 0.001"/>
            <geom class="leap_motor" pos="0.0075 -0.035 0.015" size="0.017 0.011 0.013"/>
            <geom class="leap_collider" name="rf_md" pos="0.0075 -0.035 0.015" size="0.017 0.011 0.013"/>
            <geom class="leap_sleeve" name="rf_sleeve" fromto="0 -0.004 0.015 0.009 -0.034 0.015"/>
            <body name="rf_ds" pos="0 -0.03609 0.0002">
              <joint name="rf_dip" range="-0.366 2.042"/>
              <inertial mass="0.016" pos="-0.0008794 -0.027019 0.014594" quat="0.702905 0.710643 -0.0212937 -0.0214203"
                        diaginertia="3.71863e-06 3.02396e-06 1.6518e-06"/>
              <geom class="leap_bracket" pos="0 -0.017 0.015" size="0.01 0.003 0.015"/>
              <geom class="leap_bracket" pos="0 -0.005 0.0005" size="0.008 0.012 0.001"/>
              <geom class="leap_bracket" pos="0 -0.005 0.0295" size="0.008 0.012 0.001"/>
              <geom class="leap_rubber" fromto="-0.0005 -0.024 0.0145 -0.0016 -0.038 0.0145"/>
              <geom class="leap_tip" name="rf_tip" fromto="-0.0005 -0.02 0.0145 -0.0016 -0.038 0.0145"/>
            </body>
          </body>
        </body>
      </body>
      <body name="th_mp" pos="-0.0693 -0.0012 -0.0216" quat="1 0 1 0">
        <joint name="th_cmc" range="-0.349 2.094"/>
        <inertial mass="0.032" pos="0.0075 -0.0002 -0.011" diaginertia="3.0933e-06 4.3733e-06 4.8853e-06"/>
        <geom class="leap_motor" pos="-0.0075 -0.0002 -0.011" size="0.017 0.013 0.011"/>
        <geom class="leap_collider" name="th_mp" pos="-0.0075 -0.0002 -0.011" size="0.017 0.013 0.011"/>
        <body name="th_bs" pos="0 0.0143 -0.013" quat="0.5 0.5 -0.5 0.5">
          <joint name="th_axl" range="-0.349 2.094"/>
          <inertial mass="0.003" pos="0 0 -0.0070806" diaginertia="6.1932e-07 2.1516e-07 5.351e-07"/>
          <geom class="leap_bracket" pos="0 0 -0.002" size="0.008 0.0155 0.002"/>
          <geom class="leap_bracket" pos="0 0.0145 -0.013" size="0.008 0.001 0.012"/>
          <geom class="leap_bracket" pos="0 -0.0145 -0.013" size="0.008 0.001 0.012"/>
          <body name="th_px" pos="0 0.0145 -0.017" quat="1 -1 0 0">
            <joint name="th_mcp" range="-0.47 2.443"/>
            <inertial mass="0.038" pos="-0.0020593 0.015912 -0.013733" quat="0.698518 0.697382 -0.104933 0.121324"
                      diaginertia="9.87104e-06 9.32653e-06 4.36203e-06"/>
            <geom class="leap_motor" pos="0 0.0085 -0.014" size="0.01 0.018 0.012"/>
            <geom class="leap_bracket" pos="0 0.0285 -0.014" size="0.009 0.002 0.015"/>
            <geom class="leap_bracket" pos="0 0.041 0" size="0.008 0.013 0.001"/>
            <geom class="leap_bracket" pos="0 0.041 -0.0285" size="0.008 0.013 0.001"/>
            <geom class="leap_collider" name="th_px" pos="0 0.0105 -0.014" size="0.01 0.02 0.012"/>
            <body name="th_ds" pos="0 0.0466 0.0002" quat="0 0 0 1">
              <joint name="th_ipl" range="-1.34 1.88"/>
              <inertial mass="0.049" pos="0.00096191 -0.024203 -0.014419" quat="0.35287 0.311272 -0.632839 0.614904"
                        diaginertia="2.08591e-05 2.0402e-05 4.71335e-06"/>
              <geom class="leap_motor" pos="0 -0.0085 -0.015" size="0.01 0.018 0.012"/>
              <geom class="leap_rubber" fromto="-0.0005 -0.034 -0.0145 -0.0016 -0.05 -0.0145"/>
              <geom class="leap_collider" name="th_ds" pos="0 -0.0085 -0.015" size="0.01 0.018 0.012"/>
              <geom class="leap_sleeve" name="th_sleeve" fromto="0 0 -0.015 0 -0.018 -0.015"/>
              <geom class="leap_tip" name="th_tip" fromto="-0.0005 -0.034 -0.0145 -0.0016 -0.05 -0.0145"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <contact>
    <pair class="leap" geom1="if_sleeve" geom2="mf_sleeve"/>
    <pair class="leap" geom1="if_sleeve" geom2="mf_tip"/>
    <pair class="leap" geom1="if_tip" geom2="mf_sleeve"/>
    <pair class="leap" geom1="if_tip" geom2="mf_tip"/>
    <pair class="leap" geom1="mf_sleeve" geom2="rf_sleeve"/>
    <pair class="leap" geom1="mf_sleeve" geom2="rf_tip"/>
    <pair class="leap" geom1="mf_tip" geom2="rf_sleeve"/>
    <pair class="leap" geom1="mf_tip" geom2="rf_tip"/>
    <pair class="leap" geom1="th_tip" geom2="if_tip"/>
    <pair class="leap" geom1="th_tip" geom2="if_sleeve"/>
    <pair class="leap" geom1="th_tip" geom2="mf_tip"/>
    <pair class="leap" geom1="th_tip" geom2="mf_sleeve"/>
    <pair class="leap" geom1="th_tip" geom2="rf_tip"/>
    <pair class="leap" geom1="th_tip" geom2="rf_sleeve"/>
    <pair class="leap" geom1="th_sleeve" geom2="if_tip"/>
    <pair class="leap" geom1="th_sleeve" geom2="mf_tip"/>
    <pair class="leap" geom1="palm" geom2="if_tip"/>
    <pair class="leap" geom1="palm" geom2="mf_tip"/>
    <pair class="leap" geom1="palm" geom2="rf_tip"/>
    <pair class="leap" geom1="heel" geom2="rf_tip"/>
  </contact>

  <actuator>
    <position class="leap" name="if_mcp" joint="if_mcp"/>
    <position class="leap" name="if_rot" joint="if_rot"/>
    <position class="leap" name="if_pip" joint="if_pip"/>
    <position class="leap" name="if_dip" joint="if_dip"/>
    <position class="leap" name="mf_mcp" joint="mf_mcp"/>
    <position class="leap" name="mf_rot" joint="mf_rot"/>
    <position class="leap" name="mf_pip" joint="mf_pip"/>
    <position class="leap" name="mf_dip" joint="mf_dip"/>
    <position class="leap" name="rf_mcp" joint="rf_mcp"/>
    <position class="leap" name="rf_rot" joint="rf_rot"/>
    <position class="leap" name="rf_pip" joint="rf_pip"/>
    <position class="leap" name="rf_dip" joint="rf_dip"/>
    <position class="leap" name="th_cmc" joint="th_cmc"/>
    <position class="leap" name="th_axl" joint="th_axl"/>
    <position class="leap" name="th_mcp" joint="th_mcp"/>
    <position class="leap" name="th_ipl" joint="th_ipl"/>
  </actuator>
</mujoco>
