"""Taking the robot's own voice out of its microphones, given what its loudspeaker plays."""
