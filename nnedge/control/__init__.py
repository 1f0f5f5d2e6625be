"""Laws, learners, guards and modes. Nothing here has a clock, thread, file or socket."""
