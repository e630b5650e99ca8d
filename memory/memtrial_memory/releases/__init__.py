"""Where beliefs meet versions: taking a snapshot, making a version live, and recalling from one."""
