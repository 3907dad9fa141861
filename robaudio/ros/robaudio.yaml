# The launch file's default parameters. Any setting may stand here; see docs/robots.md.
/**:
  ros__parameters:
    frame_id: base_link
    # device: ReSpeaker   # words of a name from `robaudio devices`
    # mounting: 90        # the array faces the robot's left
    # ignore: [110, 160]  # a television stands there
    # monitor: true       # a page that shows what is heard; the log has its address
    # wait: .inf          # the array may be plugged in later
