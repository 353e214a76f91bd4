"""Any robot that speaks ROS 2 topics, over plain DDS, with no ROS installed."""
