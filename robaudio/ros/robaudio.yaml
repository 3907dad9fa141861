# The launch file's default parameters. Any setting may stand here; see docs/robots.md.
/**:
  ros__parameters:
    frame_id: base_link
    # device: ReSpeaker   # words of a name from `robaudio devices`
    # mounting: 90        # the array faces the robot's left
    # wait: .inf          # the array may be plugged in later
